"""What to ask: one file per sweep."""

from search_spaces.sweep import Baseline, Scale, Sweep

__all__ = ["Baseline", "Scale", "Sweep"]
