"""What to ask: one file per sweep."""

from search_spaces.sweep import Arm, Fit, Scale, Sweep

__all__ = ["Arm", "Fit", "Scale", "Sweep"]
