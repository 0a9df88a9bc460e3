"""Checkpoints: one safetensors file, with a JSON description in its header. Nothing is ever unpickled."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from os import PathLike
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load, save
from torch import Tensor

import trainables.methods  # noqa: F401  (registers the built-in methods)
from trainables.data_description import Borrowed, DataDescription
from trainables.errors import BadInput, unknown
from trainables.evaluation.probe import Classifier
from trainables.method import BUILT_IN_METHODS, FREE_NAMES, METHODS, Method
from trainables.networks.modes import evaluating

FORMAT = 1
HEADER_KEY = "robust-study"


def to_bytes(tensors: dict[str, Tensor], description: dict) -> bytes:
    header = {HEADER_KEY: json.dumps({"format": FORMAT, **description})}
    # Cloned, because safetensors refuses tied weights.
    return save({name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}, header)


def from_bytes(content: bytes) -> tuple[dict[str, Tensor], dict]:
    # safetensors reads metadata from files only; its header is a length, then JSON.
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    return load(content), json.loads(header["__metadata__"][HEADER_KEY])


def scored_checkpoint(method: Method, classifiers: dict[str, Classifier], seed: int) -> bytes:
    tensors = {f"method/{name}": tensor for name, tensor in method.state_dict().items()}
    for task, classifier in classifiers.items():
        tensors |= {f"probe/{task}/weight": classifier.weight, f"probe/{task}/bias": classifier.bias}
    with evaluating(method), torch.no_grad():
        tensors |= {f"picture/{name}": (255 * grid).round().byte() for name, grid in method.pictures(seed).items()}
    return to_bytes(tensors, _description_of(method) | {"data": method.data.name, "tasks": list(classifiers)})


def _description_of(method: Method) -> dict:
    data, borrowed = method.data_description, method.borrowed_method()
    return {
        "method": method.name,
        "built_in": method.is_built_in(),
        "params": asdict(method.config),
        "shape": method.shape,
        "classes": data.classes,
        "class_names": data.class_names,
        "borrowed": None if borrowed is None else _description_of(borrowed),
    }


def _as_borrowed(description: dict, methods: Mapping[str, type[Method]]) -> Borrowed:
    inner = description.get("borrowed") and _as_borrowed(description["borrowed"], methods)
    data = DataDescription(tuple(description["shape"]), description["classes"], description.get("class_names"), inner)
    return Borrowed(_method_of(description, methods), description["params"], data)


def start_from(method: Method, content: bytes) -> None:
    """Take a finished trial's tensors, except those that the method lists as `not_warm_started`."""
    tensors, description = from_bytes(content)
    if (borrowed := method.borrowed_method()) is not None:
        borrowed.load_state_dict({name: tensors[f"method/{name}"] for name in borrowed.state_dict()})
        return
    buffers, taken = dict(method.named_buffers()), {}
    for name, own in method.state_dict().items():
        saved = tensors.get(f"method/{name}")
        if name.partition(".")[0] in method.not_warm_started or (saved is None and name in buffers):
            continue
        if saved is not None and saved.shape == own.shape:
            taken[name] = saved
        elif saved is None or not name.startswith(method.may_not_fit):
            found = "lacks it" if saved is None else f"has {list(saved.shape)}"
            raise BadInput(
                f"init does not fit {method.name}, whose {name} is {list(own.shape)}: its {description['method']} "
                f"{found}. Use the checkpoint's network, or --set ARM.init=none for an arm that starts afresh"
            )
    method.load_state_dict(taken, strict=False)


def read_description(checkpoint: str | PathLike[str]) -> dict:
    """Raises `BadInput` unless the file is a whole checkpoint of a trial that was scored."""
    try:
        with Path(checkpoint).open("rb"), safe_open(str(checkpoint), "pt") as file:
            description = json.loads((file.metadata() or {})[HEADER_KEY])
        newer = description["format"] > FORMAT
    except OSError as error:
        raise BadInput(f"cannot read the checkpoint {checkpoint} ({error.strerror or error})") from error
    except SafetensorError as error:
        raise BadInput(f"{checkpoint} is cut short, or is not a safetensors file ({error})") from error
    except (KeyError, TypeError, ValueError) as error:
        raise BadInput(f"{checkpoint} is a safetensors file, but not a checkpoint of a study") from error
    if newer:
        raise BadInput(f"{checkpoint} was written by a newer release; upgrade to load it")
    if "tasks" not in description:
        raise BadInput(f"{checkpoint} is the state of an unfinished trial; launch its study again to finish it")
    return description


def load_classifier(checkpoint: str | PathLike[str], task: str | None = None) -> Classifier:
    read_description(checkpoint)
    try:
        return classifier_from(Path(checkpoint).read_bytes(), METHODS, task)
    except BadInput as error:
        raise BadInput(f"{checkpoint}: {error}") from error
    except (KeyError, IndexError, TypeError, ValueError, RuntimeError) as error:
        raise BadInput(f"{checkpoint} does not fit its method as that is now defined ({error!r})") from error


def classifier_from(content: bytes, methods: Mapping[str, type[Method]], task: str | None = None) -> Classifier:
    tensors, description = from_bytes(content)
    task = description["tasks"][0] if task is None else task
    if task not in description["tasks"]:
        raise unknown("task", task, description["tasks"])
    classes = {name: len(tensors[f"probe/{name}/bias"]) for name in description["tasks"]}
    method = _as_borrowed(description | {"classes": classes}, methods).build()
    method.load_state_dict({name: tensors[f"method/{name}"] for name in method.state_dict()})
    return Classifier(method, tensors[f"probe/{task}/weight"].clone(), tensors[f"probe/{task}/bias"].clone()).eval()


def _method_of(description: dict, methods: Mapping[str, type[Method]]) -> type[Method]:
    name = description["method"]
    if description.get("built_in", name in BUILT_IN_METHODS and name not in FREE_NAMES):
        if name not in BUILT_IN_METHODS:
            raise BadInput(f"it holds the method '{name}' of a newer release; upgrade to load it")
        return BUILT_IN_METHODS[name]
    if name not in methods or methods[name].is_built_in():
        raise BadInput(f"it holds the method '{name}'; import the file that defines it")
    return methods[name]
