"""A loss and its gradients as one compiled program, which is kept on disk for later launches."""

import io
import json
from collections.abc import Callable
from dataclasses import asdict, fields
from functools import cache
from hashlib import sha256
from pathlib import Path

import torch
from filelock import FileLock
from platformdirs import user_cache_path
from torch import Tensor

from trainables.files import write_atomically
from trainables.method import Batch, Method
from trainables.versions import code_version

PAYS_BACK = 20_000
"""Steps in a trial. Compiling takes about 25 s on a core, and saves a small network over 1 ms a step."""

Tensors = dict[str, Tensor]
Loss = Callable[[Tensors, Tensors, Batch], Tensors]
"""A method's terms, from its parameters, its buffers and a batch."""

FAILED: dict[Path, str] = {}
"""Why a program could not be built, so that a worker does not try again for every trial."""


class CannotCompile(Exception):
    pass


def is_compiled(wish: str, method: Method, steps: int, device: torch.device) -> bool:
    """Compiled steps round differently, so this looks at nothing but the trial: not at what is cached."""
    pays_back = device.type == "cpu" and steps >= PAYS_BACK
    return method.is_traceable() and (wish == "always" or (wish == "auto" and pays_back))


def differentiate(loss: Loss, parameters: Tensors, buffers: Tensors, batch: Batch) -> tuple[Tensors, Tensors]:
    """The terms, and the gradients of the parameters that the loss uses."""
    terms = loss(parameters, buffers, batch)
    found = torch.autograd.grad(terms["loss"].sum(), list(parameters.values()), allow_unused=True)
    # Fused Adam walks a parameter and its gradient in memory order.
    gradients = {name: part.contiguous() for name, part in zip(parameters, found, strict=True) if part is not None}
    return {name: term.detach() for name, term in terms.items()}, gradients


class Program:
    """`differentiate`, for one phase of a method and tensors like these. Raises `CannotCompile`."""

    def __init__(self, loss: Loss, method: Method, precision: str, *groups: Tensors) -> None:
        tensors = _flat(groups)
        file = user_cache_path("robust-study") / "compiled" / f"{_key(method, precision, tensors)}.pt2"
        if file in FAILED:
            raise CannotCompile(FAILED[file])
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(file.with_suffix(".lock")):
                if not file.exists():
                    _build(loss, groups, file)
            # The public loader would take seconds to import the compiler.
            self.package = torch._C._aoti.AOTIModelPackageLoader(str(file), "model", True, 1, tensors[0].get_device())
        except torch.OutOfMemoryError:
            raise
        except Exception as error:
            FAILED[file] = f"{file}: {error!r:.300}"
            raise CannotCompile(FAILED[file]) from error
        self.terms, self.weights = json.loads(self.package.get_metadata()["outputs"])

    def __call__(self, *groups: Tensors) -> tuple[Tensors, Tensors]:
        outputs = iter(self.package.run(_flat(groups)))
        return {name: next(outputs) for name in self.terms}, {name: next(outputs) for name in self.weights}


def _flat(groups: tuple[Tensors, ...]) -> list[Tensor]:
    return [tensor for group in groups for tensor in group.values()]


def _key(method: Method, precision: str, tensors: list[Tensor]) -> str:
    """Of all that decides the program. Losses read none of the loop's settings, and `stackable` ones from buffers."""
    idle = {*method.stackable, *(parameter.name for parameter in fields(Method.Config))}
    settings = {name: value for name, value in asdict(method.config).items() if name not in idle}
    layouts = [(tensor.shape, tensor.stride(), tensor.dtype) for tensor in tensors]
    build = code_version(), torch.__version__, torch.get_num_threads(), _processors(tensors[0].device)
    return sha256(repr((method.name, method.phase, settings, precision, layouts, build)).encode()).hexdigest()[:24]


@cache
def _processors(device: torch.device) -> tuple[object, ...]:
    """Machines that share a home folder may lack each other's instructions."""
    gpu = torch.cuda.get_device_name(device) if device.type == "cuda" else None
    return gpu, sorted(torch.cpu.get_capabilities().items())


def _build(loss: Loss, groups: tuple[Tensors, ...], file: Path) -> None:
    from torch._inductor import aoti_compile_and_package
    from torch.fx.experimental.proxy_tensor import make_fx

    outputs: list[list[str]] = []

    def step(*tensors: Tensor) -> list[Tensor]:
        given = iter(tensors)
        results = differentiate(loss, *({name: next(given) for name in group} for group in groups))
        outputs[:] = map(list, results)
        return _flat(results)

    # Copies, because tracing runs the step, which moves batch norm's statistics.
    examples = [tensor.detach().clone().requires_grad_(tensor.requires_grad) for tensor in _flat(groups)]
    graph = make_fx(step)(*examples)
    package = io.BytesIO()
    with torch.no_grad():
        exported = torch.export.export(graph, tuple(tensor.detach() for tensor in examples))
        options = {"aot_inductor.metadata": {"outputs": json.dumps(outputs)}}
        aoti_compile_and_package(exported, package_path=package, inductor_configs=options)
    write_atomically(file, package.getvalue())
