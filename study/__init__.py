"""Runs a sweep and explains it. From Python: `run_sweep` and `open_study`."""

from study.api import Study, open_study, run_sweep

__all__ = ["Study", "open_study", "run_sweep"]
