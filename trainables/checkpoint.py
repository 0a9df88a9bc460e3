"""Checkpoints: one safetensors file, with a JSON description in its header."""

import json
from dataclasses import asdict
from os import PathLike

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load, save
from torch import Tensor

import trainables.methods  # noqa: F401  (registers the built-in methods)
from trainables.errors import BadInput, unknown
from trainables.evaluation.probe import Classifier
from trainables.method import METHODS, Method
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


def final_checkpoint(method: Method, classifiers: dict[str, Classifier], seed: int) -> bytes:
    tensors = {f"method/{name}": tensor for name, tensor in method.state_dict().items()}
    for task, classifier in classifiers.items():
        tensors |= {f"probe/{task}/weight": classifier.weight, f"probe/{task}/bias": classifier.bias}
    with evaluating(method), torch.no_grad():
        tensors |= {f"picture/{name}": (255 * grid).round().byte() for name, grid in method.pictures(seed).items()}
    description = {"method": method.name, "params": asdict(method.config), "shape": method.shape}
    return to_bytes(tensors, description | {"tasks": list(classifiers)})


def start_from(method: Method, content: bytes) -> None:
    """Take a finished trial's networks and σ², but keep this method's own ρ and classifier."""
    saved = from_bytes(content)[0]
    shared = {
        name: saved[f"method/{name}"]
        for name in method.state_dict()
        if name.partition(".")[0] not in ("rho", "finetuning")
    }
    method.load_state_dict(shared, strict=False)


def load_classifier(checkpoint: str | PathLike[str], task: str | None = None) -> Classifier:
    try:
        with safe_open(str(checkpoint), "pt") as file:
            description = json.loads((file.metadata() or {})[HEADER_KEY])
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        tasks = description["tasks"]
    except (OSError, SafetensorError, KeyError) as error:
        raise BadInput(f"{checkpoint} is not a finished trial's checkpoint ({error})") from error
    if description["format"] > FORMAT:
        raise BadInput(f"{checkpoint} was written by a newer release; upgrade to load it")
    if description["method"] not in METHODS:
        raise BadInput(f"{checkpoint} holds the method '{description['method']}'; import the file that defines it")
    task = tasks[0] if task is None else task
    if task not in tasks:
        raise unknown("task", task, tasks)

    method = METHODS[description["method"]].create(description["params"], tuple(description["shape"]), seed=0)
    method.load_state_dict({name: tensors[f"method/{name}"] for name in method.state_dict()})
    return Classifier(method, tensors[f"probe/{task}/weight"], tensors[f"probe/{task}/bias"]).eval()
