"""α is the share of a clean-adversarial pair's pull that moves the clean side. It rises as the two draw together.

    python -m study.launch sweep_alpha

α changes gradients but not the loss's value, so descent cannot learn it. The `learned` curve's knots are fitted by TPE
to validation robustness instead, on several times another arm's budget.
"""

from optuna.distributions import FloatDistribution

from search_spaces import recipes
from search_spaces.sweep import Arm, Fit, Scale, Sweep
from trainables.methods import AdvCL, SimCLR

SCHEDULES = ["constant", "linear", "cosine", "exponential", "step", "learned"]
SMOKE: recipes.Recipe = {"alpha_schedule": ["cosine", "learned"], "alpha_min": [0.05]}

sweep_alpha = Sweep(
    question="Does the α schedule matter: its shape, α_min, or a learned curve?",
    method=AdvCL,
    axis={"alpha_schedule": SCHEDULES, "alpha_min": [0.05, 0.35]},
    fit=Fit({"alpha_schedule": "learned"}, {f"alpha_knot{n}": FloatDistribution(0, 1) for n in (1, 2, 3)}),
    baselines=[SimCLR, recipes.PLAIN_ADVCL, Arm(AdvCL, {"alpha_schedule": "linear", "alpha_min": 0.2}, "published")],
    objective="robust_accuracy",
    scales={
        "smoke": Scale(seeds=1, trials=1, fit_budget=3, settings=recipes.ADVCL_SMOKE | SMOKE),
        "quick": Scale(seeds=2, trials=1, settings=recipes.ADVCL_QUICK),
        "paper": recipes.cifar_scale(recipes.ADVCL_PAPER | {"gamma": 1.2}),
    },
)
