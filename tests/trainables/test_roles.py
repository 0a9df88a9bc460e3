from dataclasses import dataclass

from trainables.config import Role, added, bounded, earlier_value
from trainables.method import Method
from trainables.methods import AVAESS, SE, VAE, AdvCL

SIZES = ["train_size", "val_size", "test_size"]
SCORING = ["score_at", *SIZES, "image_size", "norm", "eps", "attack_steps", "attack_reach", "attack", "probe_penalty"]


class Newer(Method, abstract=True):
    @dataclass(frozen=True, kw_only=True)
    class Config(Method.Config):
        eps: float = bounded(0.3, 0, 1)
        val_size: int = 100
        dropout: float = added(bounded(0.1, 0, 1), earlier=0.0)
        width: int = 7


class Heavier(Newer, abstract=True):
    @dataclass(frozen=True, kw_only=True)
    class Config(Newer.Config):
        dropout: float = bounded(0.5, 0, 1)


def test_the_built_in_methods_declare_their_roles():
    assert VAE.keys_with(Role.SIZE) == SIZES
    assert VAE.keys_with(Role.SCORING) == [*SCORING, "preprocessing", "drift_steps"]
    assert AdvCL.keys_with(Role.SCORING) == [*SCORING, "protocol"]
    assert AdvCL.keys_with(Role.FILE) == ["init", "backbone_weights", "pretrain_data", "pseudo_labels"]
    assert AVAESS.keys_with(Role.FILE) == ["init"]
    assert SE.keys_with(Role.RADIUS) == AdvCL.keys_with(Role.RADIUS) == ["eps", "train_eps"]


def test_a_redeclared_parameter_keeps_every_role_but_radius():
    assert Heavier.keys_with(Role.SCORING) == SCORING
    assert Heavier.keys_with(Role.SIZE) == SIZES
    assert Heavier.keys_with(Role.RADIUS) == []


def test_stored_parameters_take_the_earlier_value_of_what_they_lack():
    assert Newer.Config().dropout == 0.1
    assert earlier_value(Newer.parameters_by_name()["dropout"]) == 0
    for method in (Newer, Heavier):
        upgraded = method.upgraded({"lr": 0.5})
        assert (upgraded["lr"], upgraded["dropout"], upgraded["width"]) == (0.5, 0, 7)
        assert method.upgraded({"dropout": 0.2})["dropout"] == 0.2
