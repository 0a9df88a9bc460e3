"""Logit preprocessing, and the metrics of an autoencoder."""

import math

import pytest
import torch
from torch.distributions import Normal, SigmoidTransform, TransformedDistribution

from trainables.data import spectrum
from trainables.data.named import load_data
from trainables.data.preprocessing import MARGIN, Logit, to_logits
from trainables.data.source import data_folder
from trainables.data.splits import Data, as_float
from trainables.evaluation.likelihood import collapse_percent, likelihood_scores
from trainables.losses import ppca
from trainables.methods import VAE
from trainables.randomness import stream

USERS_DATA = data_folder()  # read before the tests move it


@pytest.mark.parametrize(("informed_images", "percent"), [(0, 50), (10, 50), (11, 0)])
def test_collapse_counts_images_and_ignores_the_mean_kl(informed_images, percent):
    kl = torch.stack([5.0 * (torch.arange(1000) < informed_images), torch.ones(1000)], 1)
    assert collapse_percent(kl >= 0.01) == percent


@pytest.mark.parametrize("noise", [0, 0.5, 1 - 1e-9])
def test_logits_are_finite_and_invertible_with_the_right_jacobian(noise):
    pixels = torch.arange(256, dtype=torch.float64)[None]
    y, shift = to_logits(pixels + noise)
    assert y.isfinite().all()
    assert torch.equal((256 * (y.sigmoid() - MARGIN) / (1 - 2 * MARGIN) + 1e-11).floor(), pixels)
    slopes = torch.func.grad(lambda levels: to_logits(levels).y.sum())(pixels + noise)
    torch.testing.assert_close(shift, slopes.log().sum(1))


def test_the_shift_turns_a_density_of_logits_into_one_of_pixel_values():
    levels = 256 * torch.rand(5, 3, dtype=torch.float64, generator=stream("cpu"))
    y, shift = to_logits(levels)
    t = MARGIN + (1 - 2 * MARGIN) * levels / 256
    expected = TransformedDistribution(Normal(0.0, 2.0), SigmoidTransform()).log_prob(t) + math.log(
        (1 - 2 * MARGIN) / 256
    )
    torch.testing.assert_close(Normal(0.0, 2.0).log_prob(y).sum(1) + shift, expected.sum(1))


def test_each_pixel_is_dequantised_once_within_its_own_bin(digits):
    logit, x = Logit(digits.shape), as_float(digits.train.images)
    y = logit.observe(digits, "train", slice(None)).y
    assert 0.49 / 255 < (logit.to_image(y) - x).abs().max() < 0.501 / 255
    assert torch.equal(logit.training_batch(digits.to("cpu"), torch.arange(1000), stream("cpu")), y)
    torch.testing.assert_close(logit.to_image(logit.from_image(x)), x)


@torch.no_grad()
@pytest.mark.parametrize("preprocessing", ["plain", "logit"])
def test_scores_of_a_model_that_ignores_its_input_have_closed_forms(digits, preprocessing):
    vae = VAE.create(
        {"encoder": "none", "decoder": "none", "sigma2": 2.0, "preprocessing": preprocessing}, digits.shape, 0
    )
    vae.prepare(digits)
    for parameter in vae.parameters():
        parameter.zero_()
    vae.encoder[1].bias[0] = 1  # one latent has a KL of 1/2 and still tells nothing
    scores, centre = likelihood_scores(vae, ["val"], 0), vae.decode(torch.zeros(1, 32))
    (train, _), (val, shift) = (vae.pixels.observe(digits, split, slice(None)) for split in ("train", "val"))
    tuned = (train - centre).square().mean()
    for name, sigma2 in (("elbo", 2.0), ("tuned_elbo", tuned)):
        per_image = Normal(centre, sigma2**0.5).log_prob(val).sum((1, 2, 3)) + shift - 0.5
        assert scores[f"val/{name}"] == pytest.approx(per_image.mean().item(), abs=0.01)
    errors = (vae.pixels.to_image(centre) - as_float(digits.val.images)).square()
    assert [scores["val/sse"], scores["val/mse"]] == pytest.approx(
        [errors.sum().item() / 200, errors.mean().item()], rel=2e-3
    )
    assert [scores[f"val/{name}"] for name in ("kl", "collapse_percent", "active_latents")] == [0.5, 100 * 31 / 32, 0]
    assert scores.get("val/logit_elbo", scores["val/elbo"]) == pytest.approx(scores["val/elbo"] - shift.mean().item())


def test_the_spectrum_is_the_covariances_by_either_route(digits, monkeypatch):
    few = Data("few", digits.train[:300], digits.val, digits.test, digits.classes)
    expected = torch.linalg.svdvals((x := as_float(few.train.images).flatten(1).double()) - x.mean(0)).square() / 300
    assert spectrum.eigenvalues(few, "plain")[:300] == pytest.approx(expected.tolist(), abs=1e-9)
    monkeypatch.setattr(spectrum, "MAX_PIXELS", 500)
    assert spectrum.eigenvalues(few, "plain") == pytest.approx(expected.tolist(), abs=1e-9)


@pytest.mark.skipif(not (USERS_DATA / "MNIST/raw/train-images-idx3-ubyte").exists(), reason="no MNIST in STUDY_DATA")
def test_ppca_on_full_mnist_has_the_published_likelihood(monkeypatch):
    monkeypatch.setenv("STUDY_DATA", str(USERS_DATA))
    data = load_data("mnist", {"train_size": 60_000, "val_size": 1, "test_size": 1})
    variances = spectrum.principal_axes(data, "logit").variances
    shift = Logit.observe(data, "train", slice(None)).shift.mean().item()
    assert shift == pytest.approx(272.3, abs=1)
    assert ppca.best_log_likelihood(variances, 200, ppca.best_sigma2(variances, 200)) + shift == pytest.approx(
        -1098, abs=1
    )
