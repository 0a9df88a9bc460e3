"""Batched augmentation against torchvision's transforms of single images."""

from itertools import permutations

import pytest
import torch
import torchvision.transforms.functional as one
from scipy.stats import ks_2samp
from torchvision.transforms import ColorJitter, RandomResizedCrop

from trainables.data import augment
from trainables.randomness import stream

SHAPES = [(3, 32, 32), (1, 28, 28), (3, 20, 25)]


def images(shape, n=48):
    return torch.rand(n, *shape, generator=stream("cpu", shape))


def close(ours, theirs):
    torch.testing.assert_close(ours, torch.stack(theirs), rtol=0, atol=2e-5)


@pytest.mark.parametrize("shape", SHAPES)
def test_resized_crop(shape):
    x, flipped = images(shape), torch.arange(48) % 2 == 1
    boxes = augment.random_boxes(x, 0.08, stream("cpu"))
    theirs = [one.resized_crop(image, *box, shape[1:]) for image, box in zip(x, boxes.long().tolist(), strict=True)]
    close(augment.resized_crop(x, boxes, flipped), [one.hflip(t) if n % 2 else t for n, t in enumerate(theirs)])


@pytest.mark.parametrize("shape", SHAPES)
def test_padded_crop(shape):
    x, corners = images(shape), torch.randint(9, (48, 2), generator=stream("cpu"))
    theirs = [one.crop(one.pad(image, 4), *at, *shape[1:]) for image, at in zip(x, corners.tolist(), strict=True)]
    ours = augment.padded_crop(x, corners, torch.arange(48) % 2 == 1)
    close(ours, [one.hflip(t) if n % 2 else t for n, t in enumerate(theirs)])


@pytest.mark.parametrize("shape", SHAPES)
def test_color_jitter_in_every_order(shape):
    x = images(shape)
    x[:, :, :4] = x[:, :1, :4]  # grey pixels, which have no hue
    jitter = augment.Jitter(
        augment.random_jitter(48, 1.25, stream("cpu")).factors, torch.tensor([*permutations(range(4))] * 2)
    )
    operations, theirs = [one.adjust_brightness, one.adjust_contrast, one.adjust_saturation, one.adjust_hue], []
    for image, factors, order in zip(x, *(part.tolist() for part in jitter), strict=True):
        for operation in order:
            image = operations[operation](image, factors[operation])
        theirs.append(image)
    close(augment.color_jitter(x, jitter), theirs)
    close(augment.grey(x), [one.rgb_to_grayscale(image) for image in x])


def test_parameters_have_torchvisions_distributions():
    torch.manual_seed(0)
    x = torch.empty(3000, 1, 28, 32)
    boxes = torch.tensor([RandomResizedCrop.get_params(x[0], (0.2, 1), (3 / 4, 4 / 3)) for _ in x])
    drawn = [ColorJitter.get_params([0.6, 1.4], [0.6, 1.4], [0.6, 1.4], [-0.1, 0.1]) for _ in x]
    jitter = augment.random_jitter(3000, 1, stream("cpu"))
    changed = jitter.factors[:, 3] != 0
    assert changed.float().mean() == pytest.approx(0.8, abs=0.03)
    for ours, theirs in [
        (augment.random_boxes(x, 0.2, stream("cpu")), boxes),
        (jitter.factors[changed], torch.tensor([factors for _, *factors in drawn])),
        (jitter.order, torch.stack([order for order, *_ in drawn])),
    ]:
        assert ks_2samp(ours.numpy(), theirs.numpy(), method="asymp").pvalue.min() > 0.005


@pytest.mark.parametrize("flip", [False, True])
def test_each_image_has_its_own_flip_and_greyscale(flip):
    ramp = torch.linspace(0.2, 0.5, 32).expand(2000, 3, 32, 32) * torch.tensor([1, 0.8, 0.6])[:, None, None]
    strong, weak = (
        augment.strong_view(ramp, stream("cpu"), least_area=0.2, flip=flip),
        augment.weak_view(ramp, stream("cpu"), flip=flip),
    )
    for view in (strong, weak):
        assert (view[:, 0, 16, 8] > view[:, 0, 16, 24]).float().mean() == pytest.approx(0.5 * flip, abs=0.04 * flip)
        assert 0 <= view.min() <= view.max() <= 1
    assert (strong[:, 0] == strong[:, 2]).all((1, 2)).float().mean() == pytest.approx(0.2, abs=0.03)


def test_a_view_of_no_strength_and_full_area_is_the_image():
    x = images((3, 32, 32))
    close(augment.strong_view(x, stream("cpu"), least_area=1, flip=False, strength=0), list(x))
