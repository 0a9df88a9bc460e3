"""One test for each use of torch's private parts. `fused_adam_step` has its own in test_optimizers.py."""

import subprocess
import sys

import torch
from torch.func import vmap

from trainables.torch_internals import apply_moves, compile_library, cpu_has_bf16, inside_vmap, load_library


def test_vmap_is_noticed_only_from_inside():
    seen = []

    def look(x):
        seen.append(inside_vmap())
        return x

    vmap(look)(torch.zeros(2))
    look(torch.zeros(2))
    assert seen == [True, False]


def test_bf16_support_agrees_with_the_processors_capabilities():
    assert cpu_has_bf16() == torch.cpu.get_capabilities().get("avx512_bf16", False)


def test_an_unwrapped_optimizer_works_without_importing_the_compiler():
    source = """
import sys, torch
from trainables.optimizers import Adam
weight = torch.ones(2, requires_grad=True)
adam = Adam([weight], lr=0.5)
weight.sum().backward()
adam.step()
adam.zero_grad()
adam.load_state_dict(adam.state_dict())
print(round(weight[0].item(), 3), weight.grad, "torch._dynamo" in sys.modules)
"""
    printed = subprocess.run([sys.executable, "-c", source], capture_output=True, text=True, check=True).stdout
    assert printed.split() == ["0.5", "None", "False"]


def test_each_member_moves_at_its_own_rate_and_the_moves_are_cleared():
    weight, move = torch.ones(2, 2), torch.tensor([[1.0, 2.0], [3.0, 4.0]])
    apply_moves([weight], [move], [torch.tensor([[2.0], [4.0]])], 0.5)
    assert weight.tolist() == [[2, 3], [7, 9]]
    assert not move.any()


def test_a_compiled_library_loads_and_computes_its_function():
    library = compile_library(lambda x: [2 * x + 1], [torch.zeros(3)])
    [result] = load_library(library, torch.device("cpu")).run([torch.arange(3.0)])
    assert result.tolist() == [1, 3, 5]
