"""Probes and the scoring attack for several same-shape encoders at once."""

from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.func import functional_call, stack_module_state, vmap

from trainables.attacks.losses import cross_entropy
from trainables.attacks.pgd import pgd
from trainables.data.splits import CHUNK
from trainables.evaluation.probe import Classifier, Encoder, fit_probe
from trainables.evaluation.scores import Scored, attack_stream, shares
from trainables.method import Method
from trainables.networks.modes import evaluating
from trainables.threat_model import scoring_threat


@torch.no_grad()
def score_together(methods: list[Method], seeds: list[int], splits: Sequence[str], attack: bool) -> list[Scored]:
    """What `score_alone` gives for each, to rounding. Raises `FloatingPointError` if any encoder is broken."""
    data, config, encoder = methods[0].data, methods[0].config, Encoder(methods[0])
    threat = scoring_threat(config)
    state = stack_module_state([Encoder(method) for method in methods])

    def encode(x: Tensor) -> Tensor:
        """`[members, n, C, H, W]` to `[members, n, features]`."""
        with evaluating(encoder):
            return vmap(lambda state, x: functional_call(encoder, state, x))(state, x)

    def for_all(x: Tensor) -> Tensor:
        return x.expand(len(methods), *x.shape)

    chunks = (data.train.floats(slice(first, first + CHUNK)) for first in range(0, len(data.train), CHUNK))
    features = torch.cat([encode(for_all(x)) for x in chunks], 1)
    if not features.square().sum().isfinite():
        raise FloatingPointError("an encoder's output is not finite")
    probes = {task: fit_probe(features, data.train.labels[task], classes) for task, classes in data.classes.items()}

    def rightly_classified(x: Tensor, task: str, labels: Tensor, start: Tensor) -> dict[str, Tensor]:
        def logits(images: Tensor) -> Tensor:
            return torch.baddbmm(probes[task][1][..., None], probes[task][0], encode(images).mT)

        def error(images: Tensor) -> Tensor:
            return cross_entropy(logits(images), labels)

        right = {"clean_accuracy": logits(x).argmax(1) == labels}
        if attack:
            adversarial = pgd(error, x, start, threat, config.attack_steps, config.attack_reach)
            right["robust_accuracy"] = right["clean_accuracy"] & (logits(adversarial).argmax(1) == labels)
        return right

    accuracies: dict[str, list[float]] = {}
    for split in splits:
        flags: dict[tuple[str, str], list[Tensor]] = defaultdict(list)
        held_out = getattr(data, split)
        for first in range(0, len(held_out), CHUNK):
            x = held_out.floats(slice(first, first + CHUNK))
            start = torch.stack(
                [threat.random_offset(x, attack_stream(x.device, seed, split, first)) for seed in seeds]
            )
            for task, labels in held_out.labels.items():
                for name, right in rightly_classified(
                    for_all(x), task, for_all(labels[first : first + CHUNK]), start
                ).items():
                    flags[task, name].append(right)
        accuracies |= {key: values.tolist() for key, values in shares(data, split, flags).items()}
    return [
        Scored(
            {task: Classifier(method, weight[n].clone(), bias[n].clone()) for task, (weight, bias) in probes.items()},
            {key: values[n] for key, values in accuracies.items()},
        )
        for n, method in enumerate(methods)
    ]
