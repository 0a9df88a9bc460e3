"""τ is the chance that a "negative" has the anchor's class, and β how much similar negatives count.

python -m study.launch sweep_tau
"""

from search_spaces import recipes
from search_spaces.sweep import Scale, Sweep
from trainables.methods import AdvCL, SimCLR

sweep_tau = Sweep(
    question="Which class prior τ, with which hardness β, debiases the negatives best?",
    method=AdvCL,
    axis={"tau": [0.01, 0.05, 0.1, 0.2], "beta": [0, 1, 2]},
    baselines=[SimCLR, recipes.PLAIN_ADVCL],
    objective="robust_accuracy",
    scales={
        "smoke": Scale(seeds=1, trials=1, settings=recipes.ADVCL_SMOKE | {"tau": [0.01, 0.1], "beta": [1]}),
        "quick": Scale(seeds=2, trials=2, settings=recipes.ADVCL_QUICK),
        "paper": recipes.cifar_scale(recipes.ADVCL_PAPER | {"tau": [0.01, 0.05, 0.12, 0.2]}),
    },
)
