import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from trainables.networks.kinds import NETWORKS

shapes = st.tuples(st.sampled_from([1, 3]), st.integers(1, 33), st.integers(1, 33))


@given(st.sampled_from(list(NETWORKS)), shapes, st.lists(st.integers(1, 4), max_size=6), st.booleans())
def test_any_depth_fits_any_image_and_trains_every_weight(kind, shape, widths, batch_norm):
    encoder, decoder = NETWORKS[kind][0](shape, widths, 5, batch_norm), NETWORKS[kind][1](5, widths, shape, batch_norm)
    codes = encoder(torch.rand(2, *shape))
    decoded = decoder(codes)
    assert (codes.shape, decoded.shape) == ((2, 5), (2, *shape))
    decoded.sum().backward()
    for network in (encoder, decoder):
        assert all(parameter.grad is not None for parameter in network.parameters())
        norms = [module for module in network.modules() if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d)]
        assert len(norms) == batch_norm * len(widths) * (3 if kind == "resnet" else 1)


def test_a_residual_stage_passes_its_input_through_when_its_branch_is_silent():
    plain, residual = (NETWORKS[kind][0]((1, 8, 8), [4], 5, False) for kind in ("conv", "resnet"))
    for index in (0, -1):
        residual[index].load_state_dict(plain[index].state_dict())
    x = torch.rand(2, 1, 8, 8)
    assert not torch.equal(residual(x), plain(x))
    for parameter in residual[3].parameters():
        nn.init.zeros_(parameter)
    assert torch.equal(residual(x), plain(x))
