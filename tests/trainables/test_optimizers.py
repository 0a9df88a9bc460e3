import pytest
import torch

from trainables.optimizers import Adam


@pytest.mark.parametrize("options", [{}, {"betas": (0.8, 0.9), "weight_decay": 0.1}])
def test_adam_takes_torchs_steps_and_leaves_an_unused_weight_alone(options):
    def trained(kind):
        weights = [torch.linspace(-1, 2, n, requires_grad=True) for n in (5, 40, 3)]
        optimizer = kind([{"params": weights[:1], "lr": 0.1}, {"params": weights[1:]}], lr=0.01, **options)
        for step in range(20):
            optimizer.zero_grad()
            sum(weight.sin().sum() for weight in weights[: 2 + (step == 7)]).backward()
            optimizer.step()
        return weights

    torch.testing.assert_close(trained(Adam), trained(torch.optim.Adam))
