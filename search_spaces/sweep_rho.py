"""How strongly should an AVAE tie its two latents together?

    python -m study.launch sweep_rho

`quick` takes a minute or two on two cores. Expect robust accuracy to climb from a plain VAE's level to a peak near
ρ = 0.99, and clean accuracy to fall beyond it. `paper` has the network and optimiser of the authors' ColorMNIST code.
"""

from optuna.distributions import FloatDistribution

from search_spaces.sweep import Scale, Sweep
from trainables.methods import AVAE, VAE

# Short runs show the effect only with a small σ² and a sampled x̃.
SHORT_RUN = {"sigma2": 0.1, "decoder_noise": True, "batch_norm": True}

sweep_rho = Sweep(
    question="Which coupling strength makes an AVAE's representation most robust?",
    method=AVAE,
    axis={"rho": [0.5, 0.8, 0.9, 0.95, 0.975, 0.99, 0.999]},
    nuisance={"lr": FloatDistribution(2e-3, 8e-3, log=True)},
    baselines=[VAE],
    objective="robust_accuracy",
    scales={
        "smoke": Scale(
            seeds=1,
            trials=1,
            settings={
                **SHORT_RUN,
                "rho": [0.5, 0.95],
                "epochs": 2,
                "latent": 16,
                "encoder": "64",
                "decoder": "64",
                "train_size": 1000,
                "val_size": 200,
                "test_size": 200,
                "attack_steps": 5,
            },
        ),
        "quick": Scale(
            seeds=2,
            trials=2,
            settings={**SHORT_RUN, "epochs": 16, "train_size": 4000, "val_size": 500, "test_size": 500},
        ),
        "paper": Scale(
            data="color-mnist",
            seeds=3,
            trials=3,
            confirm_seeds=5,
            settings={
                "lr": FloatDistribution(2.5e-5, 4e-4, log=True),  # the first point is the authors' 1e-4
                "epochs": 130,  # about their 102,000 steps
                "encoder": "200x200x200x200",
                "decoder": "200x200x200x200",
                "attack_steps": 40,
            },
        ),
    },
)
