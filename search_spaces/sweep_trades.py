"""TRADES's β weighs agreement under attack against the clean cross-entropy. It is the curve that γ is said to mirror.

python -m study.launch sweep_trades
"""

from search_spaces import recipes
from search_spaces.sweep import Scale, Sweep
from trainables.methods import PGDAT, TRADES, Supervised

sweep_trades = Sweep(
    question="How does TRADES's β trade clean for robust accuracy?",
    method=TRADES,
    axis={"beta": [0.3, 1, 3, 6, 20]},
    baselines=[Supervised, PGDAT],
    scales={
        "smoke": Scale(seeds=1, trials=1, settings=recipes.SUPERVISED_SMOKE | {"beta": [1, 6]}),
        "quick": Scale(seeds=1, trials=3, settings=recipes.SUPERVISED_QUICK),
        "paper": recipes.cifar_scale(recipes.SUPERVISED_PAPER | {"beta": [1, 3, 6, 10]}),
    },
)
