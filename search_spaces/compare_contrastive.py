"""The A-InfoNCE paper's comparison. `ip` is inferior positives and `hn` is hard negatives.

python -m study.launch compare_contrastive
"""

from search_spaces import recipes
from search_spaces.recipes import NO_HARD_NEGATIVES, NO_INFERIOR_POSITIVES, Recipe
from search_spaces.sweep import Arm, Scale, Sweep
from trainables.config import Value
from trainables.methods import ACL, AdvCL, DynACL, RoCL, SimCLR

OPTIONS: dict[str, dict[str, Value]] = {
    "": NO_INFERIOR_POSITIVES | NO_HARD_NEGATIVES,
    "_ip": NO_HARD_NEGATIVES,
    "_hn": NO_INFERIOR_POSITIVES,
    "_ip_hn": {},
}
ASYMMETRIC = [Arm(method, pins, method.name + suffix) for method in (RoCL, AdvCL) for suffix, pins in OPTIONS.items()]

BOTH = recipes.INFERIOR_POSITIVES | recipes.HARD_NEGATIVES
CLUSTER_FIT: Recipe = {"cluster_weight": 0.2, "cluster_epochs": 2}
ROCL: dict[str, dict[str, Value]] = {f"rocl{suffix}": {"alpha_schedule": "constant"} for suffix in OPTIONS}
RELEASED: dict[str, dict[str, Value]] = {
    **{name: values | {"variant": "rocl", "tau": 0.12} for name, values in ROCL.items()},
    "advcl_ip": {"gamma": 1.2},
    "advcl_hn": {"tau": 0.12},
    "advcl_ip_hn": {"gamma": 0.7},
}

compare_contrastive = Sweep(
    question="How do RoCL, ACL, DynACL and AdvCL compare, and what do inferior positives and hard negatives add?",
    method=[*ASYMMETRIC, ACL, DynACL],
    baselines=[SimCLR],
    objective="robust_accuracy",
    scales={
        "smoke": Scale(seeds=1, trials=1, settings=recipes.ADVCL_SMOKE | BOTH | CLUSTER_FIT, arms=ROCL),
        "quick": Scale(seeds=2, trials=1, settings=recipes.ADVCL_QUICK | BOTH | CLUSTER_FIT, arms=ROCL),
        "paper": recipes.cifar_scale(recipes.ADVCL_PAPER | BOTH, RELEASED),
    },
)
