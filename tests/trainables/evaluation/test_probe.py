import pytest
import torch
from sklearn.linear_model import LogisticRegression

from trainables.evaluation.probe import fit_probes
from trainables.randomness import normal, stream


@pytest.mark.parametrize("scale", [0.01, 1, 30])
def test_finds_the_same_optimum_as_scikit_learn_at_any_latent_scale(scale):
    generator, labels = stream("cpu"), torch.arange(600) % 4
    features = normal(generator, 4, 6)[labels] + 1.5 * normal(generator, 600, 6)
    features = scale * (features * torch.tensor([1, 1, 0.1, 0.01, 3, 0]) + 2)  # uneven, off-centre, one dead
    ((weight, bias),) = fit_probes(features, labels, 4, [1e-4])
    reference = LogisticRegression(C=1 / (1e-4 * 600), solver="newton-cholesky", tol=1e-10)
    expected = reference.fit(features.double().numpy(), labels.numpy()).predict_proba(features.double().numpy())
    torch.testing.assert_close(
        (features @ weight.T + bias).softmax(1), torch.tensor(expected).float(), atol=0.01, rtol=0
    )


def test_a_collapsed_encoder_predicts_the_class_shares():
    ((weight, bias),) = fit_probes(torch.ones(100, 3), (torch.arange(100) < 25).long(), 2, [1e-4])
    assert (weight.sum(1) + bias).softmax(0).tolist() == pytest.approx([0.75, 0.25], abs=1e-3)
