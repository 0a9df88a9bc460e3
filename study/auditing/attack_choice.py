"""The attacks and radii that `study.evaluate` was asked for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from study.auditing.attacker import Job
from study.auditing.suite import Suite
from study.auditing.targets import Target, Targets
from study.planning import settings
from study.planning.distributions import listed_values
from trainables.attacks.catalogue import ATTACKS, Attack, Limit
from trainables.attacks.color import require_color
from trainables.config import bounded
from trainables.errors import BadInput
from trainables.threat_model import NORMS, Linf, ThreatModel

DEFAULT_DISTANCE = 0.5


@dataclass(frozen=True)
class AttackChoice:
    attacks: dict[str, Attack]
    threats: list[ThreatModel]
    """One norm, at each radius."""
    distances: list[float]
    """The L2 distances at which to read the result of an attack that seeks the nearest mistake."""

    def jobs(self, target: Target) -> list[Job]:
        jobs = []
        for name, attack in self.attacks.items():
            # An attack that ignores the radius runs once, and its stored result serves every later radius.
            threats = self.threats if attack.limit is Limit.BALL else [self.threats[0].with_radius(0.0)]
            jobs += [Job(target.model, name, attack, threat) for threat in threats]
        return jobs

    @property
    def within_threats(self) -> AttackChoice:
        return replace(self, attacks={name: self.attacks[name] for name in self.in_worst_case})

    @property
    def in_worst_case(self) -> list[str]:
        """The names of the attacks that stay within the threat model."""
        return [name for name, attack in self.attacks.items() if attack.limit is Limit.BALL]


def choose_attacks(
    targets: Targets, names: Sequence[str], typed_radii: Sequence[str], norm: str | None, pixels: int, audit: bool
) -> AttackChoice:
    """Raises `BadInput` if an attack or a radius does not suit the images."""
    radii, threat = _parse_radii(typed_radii), targets.threat
    if norm and norm != threat.norm:
        threat = NORMS[norm](None)
    if threat.radius is None and not radii:
        raise BadInput(f"give the {threat.symbol} radius to attack at, such as --eps {threat.photo_radius:.3g}")
    if audit and (len(radii) > 1 or 0 in radii):
        raise BadInput("an audit is at one radius above 0; run it once for each")
    threat.require_room(targets.data.shape)
    usual = ["fgsm", "pgd", "pgd-strong", threat.margin_attack]
    attacks = {}
    for name in [*Suite.attacks(threat), *names] if audit else names or usual:
        attack = ATTACKS[name]
        if name == Linf.margin_attack != threat.margin_attack:
            raise BadInput(f"{name} is for L∞; in {threat.symbol} the same attack is {threat.margin_attack}")
        if attack.needs_encoder and not targets.methods:
            raise BadInput(f"the {name} attack needs an encoder, and {targets.members[0].name} gives only logits")
        if attack.needs_color:
            require_color(targets.data.shape[0])
        if "pixels" in attack.settings:
            attack = replace(attack, settings={**attack.settings, "pixels": pixels})
        attacks[name] = attack

    threats = [threat.with_radius(radius) for radius in radii]
    choice = AttackChoice(attacks, threats or [threat], radii or [DEFAULT_DISTANCE])
    largest, unlimited = max(radii, default=0), threat.unlimited_radius(targets.data.shape)
    if choice.in_worst_case and largest > unlimited:
        raise BadInput(f"eps={largest:g} is over {unlimited:g}, and pixels lie in 0..1; did you mean {largest:g}/255?")
    return choice


@dataclass(frozen=True)
class _Radius:
    """Declared as a parameter, so that `--eps` is read as `--set eps=` is."""

    eps: float = bounded(0.0, 0)


def _parse_radii(typed: Sequence[str]) -> list[float]:
    if not typed:
        return []
    text = settings.split_settings(f"eps={value}" for value in typed)["eps"]
    values = listed_values(settings.distribution(_Radius.__dataclass_fields__["eps"], text))
    if not values:
        raise BadInput(f"--eps {text} is a range; list the radii, as in --eps 0.05,0.1")
    return list(values)
