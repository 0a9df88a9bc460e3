"""What the VAE family's losses must and must not do."""

import copy
import math

import pytest
import torch
from torch.distributions import Normal, kl_divergence
from torch.func import functional_call, grad_and_value, stack_module_state, vmap

from trainables.losses.gaussian import coupling
from trainables.method import METHODS
from trainables.methods import AVAE, VAE
from trainables.randomness import stream

FAMILY = [method for method in METHODS.values() if method.is_built_in() and issubclass(method, VAE)]
SMALL = {"latent": 4, "encoder": "16x16", "decoder": "16", "batch_norm": True}


def build(method_class, data, seed=0, **params):
    """A float64 method and one batch for it."""
    known = {key: value for key, value in (SMALL | params).items() if key in method_class.parameters_by_name()}
    method = method_class.create(known, data.shape, seed).double()
    method.prepare(data)
    batch = method.batch(torch.arange(32) + 32 * seed, stream("cpu", seed))
    return method, {key: value.double() for key, value in batch.items()}


def test_elbo_is_log_likelihood_minus_kl(digits):
    vae, batch = build(VAE, digits, sigma2=0.25)
    q = vae.posterior(batch["x"])
    posterior = Normal(q.mean, q.logvar.exp().sqrt())
    decoded = vae.decoder(posterior.mean + posterior.stddev * batch["z_noise"])
    elbo = (Normal(decoded, 0.5).log_prob(batch["x"]).sum() - kl_divergence(posterior, Normal(0, 1)).sum()) / 32
    terms = vae.loss(batch)
    torch.testing.assert_close(terms["elbo"], elbo)
    torch.testing.assert_close(terms["loss"], -elbo - 392 * math.log(2 * math.pi * 0.25))


@pytest.mark.parametrize("decoder_noise", [False, True])
def test_avae_adds_the_coupling_with_the_decoding_of_the_sampled_latent(digits, decoder_noise):
    avae, batch = build(AVAE, digits, sigma2=0.25, rho=0.9, decoder_noise=decoder_noise)
    vae, _ = build(VAE, digits, sigma2=0.25)
    q = vae.posterior(batch["x"])
    generated = vae.decoder(q.sample(batch["z_noise"])).detach() + (0.5 * batch["x_noise"] if decoder_noise else 0)
    expected = vae.loss(batch)["loss"] + coupling(q, vae.posterior(generated), avae.rho).mean()
    loss = avae.loss(batch)["loss"]
    torch.testing.assert_close(loss, expected)
    torch.testing.assert_close(
        torch.autograd.grad(loss, list(avae.parameters())), torch.autograd.grad(expected, list(vae.parameters()))
    )


@pytest.mark.parametrize("method_class", [method for method in FAMILY if method is not VAE])
def test_extra_terms_reach_neither_the_decoder_nor_the_running_statistics(digits, method_class):
    (method, batch), (vae, _) = build(method_class, digits, decoder_noise=True), build(VAE, digits)
    method.loss(batch)["loss"].backward()
    vae.loss(batch)["loss"].backward()
    torch.testing.assert_close(
        [p.grad for p in method.decoder.parameters()], [p.grad for p in vae.decoder.parameters()]
    )
    torch.testing.assert_close(list(method.encoder.buffers()), list(vae.encoder.buffers()))
    assert not torch.allclose(method.encoder.layers[0].weight.grad, vae.encoder.layers[0].weight.grad)


def test_reconstruction_error_decodes_the_mean(digits):
    vae, batch = build(VAE, digits)
    measured = vae.eval().measure(batch["x"], stream("cpu"))
    errors = (batch["x"] - vae.decoder(vae.encode(batch["x"]))) ** 2
    torch.testing.assert_close(measured["sse"], errors.sum((1, 2, 3)))
    torch.testing.assert_close(measured["mse"], errors.mean((1, 2, 3)))


@pytest.mark.parametrize("batch_norm", [False, True])
@pytest.mark.parametrize("method_class", FAMILY)
def test_stacked_configurations_give_their_solo_losses_and_gradients(digits, method_class, batch_norm):
    shared = {"batch_norm": batch_norm, "decoder_noise": True}
    members, batches = zip(
        build(method_class, digits, seed=0, rho=0.5, sigma2=0.1, **shared),
        build(method_class, digits, seed=1, rho=0.99, sigma2=2.0, **shared),
        strict=True,
    )
    weights, buffers = stack_module_state(list(members))
    template = copy.deepcopy(members[0])

    def loss(weights, buffers, batch):
        return functional_call(template, (weights, buffers), (batch,))["loss"]

    stacked_batch = {key: torch.stack([batch[key] for batch in batches]) for key in batches[0]}
    gradients, losses = vmap(grad_and_value(loss))(weights, buffers, stacked_batch)

    for index, (member, batch) in enumerate(zip(members, batches, strict=True)):
        solo = member.loss(batch)["loss"]
        solo.backward()
        torch.testing.assert_close(losses[index], solo)
        for name, weight in member.named_parameters():
            torch.testing.assert_close(gradients[name][index], weight.grad)
        for name, buffer in member.named_buffers():
            torch.testing.assert_close(buffers[name][index], buffer)
