"""Each method's training step as a tutorial would write it: a DataLoader, float32, and Adam with its defaults."""

import math
from collections.abc import Callable, Iterator
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset, TensorDataset
from torchvision.transforms.functional import to_pil_image, to_tensor

from trainables.config import layer_widths
from trainables.data.preprocessing import Logit
from trainables.data.splits import Data


class Images(Dataset):
    """Serves each image through PIL, as torchvision's sets do."""

    def __init__(self, images: Tensor) -> None:
        self.images = [to_pil_image(image) for image in images.cpu()]

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, index: int) -> tuple[Tensor]:
        return (to_tensor(self.images[index]),)


def batches(data: Data, config, size: int) -> Iterator[Tensor]:
    logits = config.preprocessing == "logit"
    dataset = TensorDataset(Logit.observe(data, "train", slice(None)).y) if logits else Images(data.train.images)
    while True:
        yield from (x.flatten(1).to(data.device) for (x,) in DataLoader(dataset, size, shuffle=True, drop_last=True))


def network(widths: list[int], batch_norm: bool) -> nn.Sequential:
    layers: list[nn.Module] = []
    for fan_in, fan_out in pairwise(widths[:-1]):
        layers += [nn.Linear(fan_in, fan_out), *([nn.BatchNorm1d(fan_out)] if batch_norm else []), nn.ReLU()]
    return nn.Sequential(*layers, nn.Linear(*widths[-2:]))


def kl(mean: Tensor, logvar: Tensor) -> Tensor:
    return (mean**2 + logvar.exp() - 1 - logvar).sum(1).mean() / 2


def stepper(parameters, loss: Callable[[], Tensor]) -> Callable[[], None]:
    optimizer = torch.optim.Adam(parameters)

    def step() -> None:
        value = loss()
        optimizer.zero_grad()
        value.backward()
        optimizer.step()
        value.item()

    return step


def deep_step(method: str, config, data: Data) -> Callable[[], None]:
    n, k, stream = math.prod(data.shape), config.latent, batches(data, config, config.batch_size)
    encoder = network([n, *layer_widths(config.encoder), 2 * k], config.batch_norm).to(data.device)
    decoder = network([k, *layer_widths(config.decoder), n], False).to(data.device)
    if config.preprocessing == "plain":
        decoder.append(nn.Sigmoid())
    rho = getattr(config, "rho", 0.0)
    c = 1 - rho**2

    def encode(x: Tensor) -> tuple[Tensor, Tensor]:
        mean, logvar = encoder(x).chunk(2, 1)
        return mean, logvar.clamp(-20, 10)

    def sample(mean: Tensor, logvar: Tensor) -> Tensor:
        return mean + (logvar / 2).exp() * torch.randn_like(mean)

    def generated(x: Tensor) -> Tensor:
        return x.detach() + config.sigma2**0.5 * torch.randn_like(x) if config.decoder_noise else x.detach()

    def a_term(mean: Tensor, variance: Tensor | float, x: Tensor, smooth: bool = False) -> Tensor:
        mean2, logvar2 = encode(x)
        terms = (logvar2.exp() + rho**2 * variance + (mean2 - rho * mean) ** 2) / c - logvar2
        if smooth:
            u = (1 + 4 * (rho / c) ** 2 * variance * logvar2.exp()).sqrt()
            terms = terms - (u - 1 - ((1 + u) / 2).log())
        return terms.sum(1).mean() / 2

    def neighbour(x: Tensor, mean: Tensor, variance: Tensor) -> Tensor:
        eps, steps = config.train_eps, config.train_attack_steps
        a = (x + torch.empty_like(x).uniform_(-eps, eps)).clamp(0, 1)
        encoder.eval()
        for _ in range(steps):
            (gradient,) = torch.autograd.grad(a_term(mean, variance, a.requires_grad_(), smooth=True), a)
            a = (a.detach() + 2.5 * eps / steps * gradient.sign()).clamp(x - eps, x + eps).clamp(0, 1)
        encoder.train()
        return a

    def loss() -> Tensor:
        x = next(stream)
        mean, logvar = encode(x)
        decoded = decoder(sample(mean, logvar))
        total = ((decoded - x) ** 2).sum(1).mean() / (2 * config.sigma2) + kl(mean, logvar)
        if method in ("avae", "se_avae"):
            total = total + a_term(mean, logvar.exp(), generated(decoded))
        if method in ("se", "se_avae"):
            total = total + a_term(mean, logvar.exp(), neighbour(x, mean.detach(), logvar.exp().detach()), smooth=True)
        return total

    def self_supervised_loss() -> Tensor:
        z0 = torch.randn(config.batch_size, k)
        mean, logvar = encode(generated(decoder(z0)))
        anchor = ((logvar.exp() + (mean - rho * z0) ** 2) / c - logvar).sum(1).mean() / 2
        return anchor + a_term(mean, logvar.exp(), generated(decoder(sample(mean, logvar))))

    if method == "avae_ss":
        decoder.requires_grad_(False)
        return stepper(encoder.eval().parameters(), self_supervised_loss)
    return stepper([*encoder.parameters(), *decoder.parameters()], loss)


def linear_step(config, data: Data) -> Callable[[], None]:
    """The analytic step takes the whole training split, since that is the gradient which ours computes."""
    n, k = math.prod(data.shape), config.latent
    stream = batches(data, config, config.batch_size if config.sampled_elbo else len(data.train))
    v, w, log_d = nn.Linear(n, k), nn.Linear(k, n), nn.Parameter(torch.zeros(k))

    def loss() -> Tensor:
        x = next(stream)
        mean = v(x)
        if config.sampled_elbo:
            error = ((w(mean + (log_d / 2).exp() * torch.randn_like(mean)) - x) ** 2).sum(1).mean()
        else:
            error = ((w(mean) - x) ** 2).sum(1).mean() + (log_d.exp() * w.weight**2).sum()
        return error / (2 * config.sigma2) + kl(mean, log_d.expand_as(mean))

    return stepper([*v.parameters(), *w.parameters(), log_d], loss)
