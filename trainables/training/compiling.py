"""A loss and its gradients as one compiled program, which is kept on disk for later launches."""

import json
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock
from platformdirs import user_cache_path
from torch import Tensor

from trainables.files import write_atomically
from trainables.method import Batch, Method
from trainables.torch_internals import compile_library, load_library
from trainables.versions import code_version

KEPT_SECONDS = 30 * 24 * 3600

Tensors = dict[str, Tensor]
Loss = Callable[[Tensors, Tensors, Batch], Tensors]
"""A method's terms, from its parameters, its buffers and a batch."""

FAILED: dict[Path, str] = {}
"""Why a program could not be built, so that a worker does not try again for every trial."""


class CannotCompile(Exception):
    pass


def program_params(method: type[Method], params: Mapping[str, Any]) -> dict[str, Any]:
    """Return those of `params` that a compiled program depends on."""
    return {name: value for name, value in params.items() if name not in (*method.stackable, *method.outside_loss)}


def differentiate(loss: Loss, parameters: Tensors, buffers: Tensors, batch: Batch) -> tuple[Tensors, Tensors]:
    """The terms, and the gradients of the parameters that the loss uses."""
    terms = loss(parameters, buffers, batch)
    found = torch.autograd.grad(terms["loss"].sum(), list(parameters.values()), allow_unused=True)
    # Fused Adam walks a parameter and its gradient in memory order.
    gradients = {name: part.contiguous() for name, part in zip(parameters, found, strict=True) if part is not None}
    return {name: term.detach() for name, term in terms.items()}, gradients


class Program:
    """A compiled `differentiate`, for one phase of a method and tensors like these. Raises `CannotCompile`."""

    def __init__(self, loss: Loss, method: Method, precision: str, *groups: Tensors) -> None:
        tensors = _flat(groups)
        file = user_cache_path("robust-study") / "compiled" / f"{_key(method, precision, tensors)}.so"
        if file in FAILED:
            raise CannotCompile(FAILED[file])
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(file.with_suffix(".lock")):
                if not file.exists():
                    _build(loss, groups, file)
                    _delete_unused(file.parent)
                file.touch()
            self.terms, self.weights = json.loads(file.with_suffix(".names").read_bytes())
            self.runner = load_library(file, tensors[0].device)
        except torch.OutOfMemoryError:
            raise
        except Exception as error:
            FAILED[file] = f"{file}: {error!r:.300}"
            raise CannotCompile(FAILED[file]) from error

    def __call__(self, *groups: Tensors) -> tuple[Tensors, Tensors]:
        outputs = iter(self.runner.run(_flat(groups)))
        return {name: next(outputs) for name in self.terms}, {name: next(outputs) for name in self.weights}


def _flat(groups: tuple[Tensors, ...]) -> list[Tensor]:
    return [tensor for group in groups for tensor in group.values()]


def _key(method: Method, precision: str, tensors: list[Tensor]) -> str:
    """Return a digest of everything that the program depends on."""
    settings = program_params(type(method), asdict(method.config))
    layouts = [(tensor.shape, tensor.stride(), tensor.dtype) for tensor in tensors]
    build = code_version(), torch.__version__, torch.get_num_threads(), _processors(tensors[0].device)
    described = method.name, method.shape, method.phase, settings, precision, layouts, build
    return sha256(repr(described).encode()).hexdigest()[:24]


@cache
def _processors(device: torch.device) -> tuple[object, ...]:
    """Machines that share a home folder may lack each other's instructions."""
    gpu = torch.cuda.get_device_name(device) if device.type == "cuda" else None
    return gpu, sorted(torch.cpu.get_capabilities().items())


def _build(loss: Loss, groups: tuple[Tensors, ...], file: Path) -> None:
    outputs: list[list[str]] = []

    def step(*tensors: Tensor) -> list[Tensor]:
        given = iter(tensors)
        results = differentiate(loss, *({name: next(given) for name in group} for group in groups))
        outputs[:] = map(list, results)
        return _flat(results)

    # Copies, because tracing runs the step, which moves batch norm's statistics.
    examples = [tensor.detach().clone().requires_grad_(tensor.requires_grad) for tensor in _flat(groups)]
    library = compile_library(step, examples)
    write_atomically(file.with_suffix(".names"), json.dumps(outputs).encode())
    # The first lists any operators that the library calls through torch's dispatcher.
    for suffix in (".json", ".so"):
        part = library.with_suffix(suffix)
        if part.exists():
            write_atomically(file.with_suffix(suffix), part.read_bytes())


def _delete_unused(folder: Path) -> None:
    """Each release and each architecture leaves programs behind."""
    for program in folder.glob("*.so"):
        with suppress(OSError):  # another worker, or another user's file
            if time.time() - program.stat().st_mtime > KEPT_SECONDS:
                for suffix in (".so", ".names", ".json", ".lock"):
                    program.with_suffix(suffix).unlink(missing_ok=True)
