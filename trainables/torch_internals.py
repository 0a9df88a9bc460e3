"""Every use of torch's private parts. Each has a test, which must pass before the upper bound on torch is raised."""

from collections.abc import Callable
from inspect import unwrap
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from trainables.startup import collector_paused

COMPILER_OPTIONS = {
    "aot_inductor.embed_kernel_binary": True,
    # These halve the time to build, and leave the step as fast.
    "cpp.vec_isa_ok": True,
    "aot_inductor.precompile_headers": False,
    "aot_inductor.compile_wrapper_opt_level": "O0",
}


def inside_vmap() -> bool:
    """Return whether the caller runs under `vmap` or another of torch.func's transforms."""
    return torch._C._are_functorch_transforms_active()


def cpu_has_bf16() -> bool:
    return torch.cpu._is_avx512_bf16_supported()


class UnwrappedOptimizer(Optimizer):
    """An optimiser without the wrappers that hide it from `torch.compile`, whose first call takes a second."""

    add_param_group = unwrap(Optimizer.add_param_group)
    state_dict = unwrap(Optimizer.state_dict)
    load_state_dict = unwrap(Optimizer.load_state_dict)
    zero_grad = unwrap(Optimizer.zero_grad)


def fused_adam_step(adam: torch.optim.Adam) -> None:
    """Take torch's fused step, without the checks that take nearly as long as a small network's update."""
    for group in adam.param_groups:
        # torch fills these with the weights, their gradients, three kinds of moment, and the step counts.
        tensors: list[Any] = [[] for _ in range(6)]
        adam._init_group(group, *tensors)
        weights, steps = tensors[0], tensors[-1]
        if weights:
            options = {key: group[key] for key in ("lr", "weight_decay", "eps", "amsgrad", "maximize")}
            torch._foreach_add_(steps, 1)
            torch._fused_adam_(*tensors, beta1=group["betas"][0], beta2=group["betas"][1], **options)


def apply_moves(weights: list[Tensor], moves: list[Tensor], rates: list[Tensor], share: float) -> None:
    """Add `share * rate * move` to each weight, and set the moves to zero."""
    torch._foreach_addcmul_(weights, moves, rates, share)
    torch._foreach_zero_(moves)


def compile_library(function: Callable[..., list[Tensor]], examples: list[Tensor]) -> Path:
    """Trace `function` by running it on `examples`, and return the shared library that computes it."""
    with collector_paused():
        from torch._inductor import aot_compile, compile_fx  # noqa: F401  (the bulk of the compiler)
        from torch.fx.experimental.proxy_tensor import make_fx

    graph = make_fx(function)(*examples)
    inputs = tuple(tensor.detach() for tensor in examples)
    with torch.no_grad():
        exported = torch.export.export(graph, inputs).module(check_guards=False)
        return Path(str(aot_compile(exported, inputs, options=dict(COMPILER_OPTIONS))))


def load_library(file: Path, device: torch.device) -> Any:
    """Return an object whose `run` maps a list of tensors to a list of tensors.

    torch's public loader would take seconds to import the compiler, and leave a folder behind a killed worker.
    """
    if device.type == "cuda":
        return torch._C._aoti.AOTIModelContainerRunnerCuda(str(file), 1, str(device))
    return torch._C._aoti.AOTIModelContainerRunnerCpu(str(file), 1)
