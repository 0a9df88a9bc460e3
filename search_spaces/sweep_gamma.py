"""γ weighs clean-adversarial pairs against pairs of clean views in AdvCL with A-InfoNCE.

    python -m study.launch sweep_gamma

Expect robust accuracy to peak near γ = 1.
"""

from search_spaces import recipes
from search_spaces.sweep import Scale, Sweep
from trainables.methods import AdvCL, SimCLR

BOTH = recipes.INFERIOR_POSITIVES | recipes.HARD_NEGATIVES

sweep_gamma = Sweep(
    question="How does γ trade clean for robust accuracy, and where is the peak?",
    method=AdvCL,
    axis={"gamma": [0.03, 0.1, 0.3, 1, 3, 10, 30]},
    baselines=[SimCLR, recipes.PLAIN_ADVCL],
    objective="robust_accuracy",
    scales={
        "smoke": Scale(seeds=1, trials=1, settings=recipes.ADVCL_SMOKE | BOTH | {"gamma": [0.1, 1]}),
        "quick": Scale(seeds=2, trials=2, settings=recipes.ADVCL_QUICK | BOTH),
        "paper": recipes.cifar_scale(recipes.ADVCL_PAPER | BOTH | {"gamma": [0.25, 0.5, 0.7, 1, 1.5, 2, 4]}),
    },
)
