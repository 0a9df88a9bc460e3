"""How strongly should an AVAE tie its two latents together?

    python -m study.launch sweep_rho

`quick` takes under four minutes on two cores. Expect robust accuracy to climb from a plain VAE's level to a peak near
ρ = 0.98, and clean accuracy to fall beyond it. `paper` has the network and optimiser of the authors' ColorMNIST code.
"""

from optuna.distributions import FloatDistribution

from search_spaces.recipes import AVAE_PAPER, AVAE_SMOKE, ROBUST_QUICK, TUNED_SIGMA2, Recipe
from search_spaces.sweep import Scale, Sweep
from trainables.methods import AVAE, VAE

# Without batch norm in the decoder, two epochs leave most arms with no robustness, and so with no answer.
SMOKE: Recipe = {"rho": [0.5, 0.95], "decoder_batch_norm": True}

sweep_rho = Sweep(
    question="Which coupling strength makes an AVAE's representation most robust?",
    method=AVAE,
    axis={"rho": [0.5, 0.8, 0.9, 0.95, 0.975, 0.99, 0.999]},
    nuisance={"lr": FloatDistribution(2e-3, 8e-3, log=True)},
    baselines=[VAE],
    objective="robust_accuracy",
    scales={
        "smoke": Scale(seeds=1, trials=1, settings=AVAE_SMOKE | TUNED_SIGMA2 | SMOKE),
        "quick": Scale(seeds=2, trials=2, settings=ROBUST_QUICK),
        "paper": Scale(data="color-mnist", seeds=3, trials=3, confirm_seeds=5, settings=AVAE_PAPER),
    },
)
