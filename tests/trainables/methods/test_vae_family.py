"""What the VAE family's losses must and must not do."""

import copy
import math

import pytest
import torch
from torch.distributions import Normal, kl_divergence
from torch.func import functional_call, grad_and_value, stack_module_state, vmap

from trainables.evaluation.likelihood import likelihood_scores
from trainables.losses.gaussian import coupling, kl_to_prior, smoothness
from trainables.method import METHODS
from trainables.methods import AVAE, AVAESS, SE, SEAVAE, VAE, LinearVAE
from trainables.methods.autoencoder import Autoencoder
from trainables.randomness import stream
from trainables.training.loop import Loop

FAMILY = [method for method in METHODS.values() if method.is_built_in() and issubclass(method, Autoencoder)]
SMALL = {"latent": 4, "encoder": "16x16", "decoder": "16", "batch_norm": True}


def build(method_class, data, seed=0, phase=0, **params):
    """A float64 method and one batch for it."""
    known = {key: value for key, value in (SMALL | params).items() if key in method_class.parameters_by_name()}
    method = method_class.create(known, data.shape, seed)
    method.prepare(data)
    method.phase, method.epoch = phase, 1.0
    batch = method.batch(torch.arange(32) + 32 * seed, stream("cpu", seed))
    return method.double(), {key: value.double() for key, value in batch.items()}


def test_elbo_is_log_likelihood_minus_kl(digits):
    vae, batch = build(VAE, digits, sigma2=0.25)
    q = vae.posterior(batch["x"])
    posterior = Normal(q.mean, q.logvar.exp().sqrt())
    decoded = vae.decode(posterior.mean + posterior.stddev * batch["z_noise"])
    elbo = (Normal(decoded, 0.5).log_prob(batch["x"]).sum() - kl_divergence(posterior, Normal(0, 1)).sum()) / 32
    terms = vae.loss(batch)
    torch.testing.assert_close(terms["elbo"], elbo)
    torch.testing.assert_close(terms["loss"], -elbo - 392 * math.log(2 * math.pi * 0.25))


@pytest.mark.parametrize("decoder_noise", [False, True])
def test_avae_adds_the_coupling_with_the_decoding_of_the_sampled_latent(digits, decoder_noise):
    avae, batch = build(AVAE, digits, sigma2=0.25, rho=0.9, decoder_noise=decoder_noise)
    vae, _ = build(VAE, digits, sigma2=0.25)
    q = vae.posterior(batch["x"])
    generated = vae.decode(q.sample(batch["z_noise"])).detach() + (0.5 * batch["x_noise"] if decoder_noise else 0)
    expected = vae.loss(batch)["loss"] + coupling(q, vae.posterior(generated), avae.rho).mean()
    loss = avae.loss(batch)["loss"]
    torch.testing.assert_close(loss, expected)
    torch.testing.assert_close(
        torch.autograd.grad(loss, list(avae.parameters())), torch.autograd.grad(expected, list(vae.parameters()))
    )


@pytest.mark.parametrize("method_class", [AVAE, SE, SEAVAE])
def test_extra_terms_reach_neither_the_decoder_nor_the_running_statistics(digits, method_class):
    (method, batch), (vae, _) = build(method_class, digits, decoder_noise=True), build(VAE, digits)
    method.loss(batch)["loss"].backward()
    vae.loss(batch)["loss"].backward()
    torch.testing.assert_close(
        [p.grad for p in method.decoder.parameters()], [p.grad for p in vae.decoder.parameters()]
    )
    torch.testing.assert_close(list(method.encoder.buffers()), list(vae.encoder.buffers()))
    assert not torch.allclose(method.encoder[1].weight.grad, vae.encoder[1].weight.grad)


def test_the_smooth_encoder_adds_s_at_a_neighbour_worse_than_chance(digits):
    (se, batch), (vae, _) = build(SE, digits, batch_norm=False, train_eps=0.2), build(VAE, digits, batch_norm=False)
    x, q = batch["x"], vae.posterior(batch["x"])
    neighbour = se.neighbour(batch, q)
    assert not neighbour.requires_grad
    assert 0.19 < (neighbour - x).abs().max() <= 0.2 + 1e-7
    worst = smoothness(q, vae.posterior(neighbour), se.rho)
    assert (worst > smoothness(q, vae.posterior((x + 0.2 * batch["attack_start"]).clamp(0, 1)), se.rho)).all()
    loss, expected = se.loss(batch)["loss"], vae.loss(batch)["loss"] + worst.mean()
    torch.testing.assert_close(loss, expected)
    torch.testing.assert_close(
        torch.autograd.grad(loss, list(se.parameters())), torch.autograd.grad(expected, list(vae.parameters()))
    )


def test_se_avae_adds_both_terms(digits):
    both, batch = build(SEAVAE, digits, decoder_noise=True)
    vae, avae, se = (build(method, digits, decoder_noise=True)[0].loss(batch)["loss"] for method in (VAE, AVAE, SE))
    torch.testing.assert_close(both.loss(batch)["loss"], avae + se - vae)


def test_the_self_supervised_loss_is_the_chains(digits):
    method, batch = build(AVAESS, digits, phase=1, sigma2=0.25, rho=0.9)
    loss = method.loss(batch)["loss"]
    method.eval()
    q = method.posterior(method.decode(batch["z0"]) + 0.5 * batch["x1_noise"])
    q_next = method.posterior(method.decode(q.sample(batch["z_noise"])) + 0.5 * batch["x2_noise"])
    anchor = kl_divergence(Normal(q.mean, (q.logvar / 2).exp()), Normal(0.9 * batch["z0"], 0.19**0.5)).sum(1)
    torch.testing.assert_close(loss, (anchor + coupling(q, q_next, method.rho)).mean())


def test_post_training_follows_a_plain_vae_reads_no_data_and_moves_only_the_encoders_weights(digits):
    params = SMALL | {"epochs": 1, "decoder_batch_norm": True, "learn_sigma2": True}
    vae, post = (Loop(method.create(params, digits.shape, 0), digits, 0, "bf16") for method in (VAE, AVAESS))
    while vae.steps < vae.total_steps:
        vae.step(), post.step()
    base = vae.method.state_dict()
    assert all(torch.equal(value, post.method.state_dict()[name]) for name, value in base.items())
    post.method.data = None
    while post.steps < post.total_steps:
        post.step()
    moved = {name for name, value in base.items() if not torch.equal(value, post.method.state_dict()[name])}
    assert moved == {f"encoder.{name}" for name, _ in vae.method.encoder.named_parameters()}


def test_annealing_weights_the_kl_in_the_loss_and_never_in_the_elbo(digits):
    (warm, batch), (plain, full) = build(VAE, digits, kl_warmup=4.0), build(VAE, digits)
    kl = kl_to_prior(plain.posterior(batch["x"])).mean()
    torch.testing.assert_close(warm.loss(batch)["loss"], plain.loss(full)["loss"] - 0.75 * kl)
    torch.testing.assert_close(warm.loss(batch)["elbo"], plain.loss(full)["elbo"])
    warm.epoch = 9.0
    assert warm.annealing(stream("cpu"))["kl_weight"] == 1


def test_a_learned_sigma2_ends_at_the_mean_squared_error(digits):
    params = SMALL | {"learn_sigma2": True, "sigma2": 1.0, "sigma2_lr": 0.05, "epochs": 15, "lr_schedule": "cosine"}
    loop = Loop(VAE.create(params, digits.shape, 0), digits, 0, "fp32")
    while loop.steps < loop.total_steps:
        loop.step()
    with torch.no_grad():
        scores = likelihood_scores(loop.method.eval(), [], seed=0)
    assert scores["train/sigma2"] == pytest.approx(scores["train/tuned_sigma2"], rel=0.05)


STACKED = [(method, {}) for method in FAMILY] + [
    (AVAESS, {"phase": 1}),
    (LinearVAE, {"encoder": "none"}),
    (LinearVAE, {"encoder": "none", "sampled_elbo": True}),
    (SEAVAE, {"preprocessing": "logit", "learn_sigma2": True}),
    (SEAVAE, {"network": "resnet", "encoder": "2x2", "decoder": "2", "train_attack_steps": 1}),
]


@pytest.mark.parametrize("batch_norm", [False, True])
@pytest.mark.parametrize(("method_class", "own"), STACKED)
def test_stacked_configurations_give_their_solo_losses_and_gradients(digits, method_class, own, batch_norm):
    shared = {"batch_norm": batch_norm, "decoder_noise": True} | own
    members, batches = zip(
        build(method_class, digits, seed=0, rho=0.5, sigma2=0.1, **shared),
        build(method_class, digits, seed=1, rho=0.99, sigma2=2.0, train_eps=0.2, kl_warmup=3.0, **shared),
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
            torch.testing.assert_close(gradients[name][index], 0 * weight if weight.grad is None else weight.grad)
        for name, buffer in member.named_buffers():
            torch.testing.assert_close(buffers[name][index], buffer)
