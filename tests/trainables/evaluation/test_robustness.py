"""The scoring attack, on one classifier and on a stack."""

import torch

from tests.trainables.attacks.helpers import images, network
from trainables.attacks.losses import cross_entropy, margin
from trainables.evaluation.robustness import ScoringAttack, is_right
from trainables.randomness import stream
from trainables.threat_model import Linf

THREAT = Linf(0.03)
BOTH = ScoringAttack(THREAT, steps=3, reach=2.5, losses=(cross_entropy, margin))


def partly_wrong(model):
    x = images(200).double()
    labels = model(x).argmax(1)
    labels[:50] = (labels[:50] + 1) % 5
    return x, labels, THREAT.random_offset(x, stream("cpu"))


def test_each_loss_attacks_only_the_images_that_still_stand():
    model, sizes = network(5).double(), []
    x, labels, offset = partly_wrong(model)
    clean = is_right(model, x, labels)
    first, second = (
        ScoringAttack(THREAT, 3, 2.5, (loss,)).survivors(model, x, labels, offset, clean) for loss in BOTH.losses
    )
    model.register_forward_pre_hook(lambda _, inputs: sizes.append(len(inputs[0])))
    assert BOTH.survivors(model, x, labels, offset, clean).equal(first & second)
    assert sizes == [150] * 4 + [first.sum()] * 4
    assert 0 < first.sum() < 150


def test_a_stack_gives_each_member_the_flags_that_it_has_alone():
    models = [network(5).double(), network(5, hidden=8).double()]
    cases = [partly_wrong(model) for model in models]

    def stack(x):
        return torch.stack([model(own).T for model, own in zip(models, x, strict=True)])

    def survivors(model, x, labels, offset):
        return BOTH.survivors(model, x, labels, offset, is_right(model, x, labels))

    together = survivors(stack, *map(torch.stack, zip(*cases, strict=True)))
    assert together.equal(torch.stack([survivors(model, *case) for model, case in zip(models, cases, strict=True)]))
    assert not together[0].equal(together[1])
