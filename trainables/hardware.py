"""Which device and precision a worker trains in."""

import torch

from trainables.torch_internals import cpu_has_bf16


def best_device() -> torch.device:
    return torch.device("cuda", torch.cuda.current_device()) if torch.cuda.is_available() else torch.device("cpu")


def training_precision(device: torch.device) -> str:
    """Return `bf16` where the hardware multiplies it natively. Emulated, it is slower than `fp32`."""
    if device.type == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp32"
    return "bf16" if cpu_has_bf16() else "fp32"


def tune_worker() -> None:
    """One thread, since every core has its own worker; no denormals, which Adam's decaying moments are full of."""
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
