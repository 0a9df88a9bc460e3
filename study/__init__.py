"""Runs a sweep and explains it. From Python: `run_sweep`, `open_study`, `train_trial` and `audit`."""

from study.api import Study, audit, open_study, run_sweep, train_trial

__all__ = ["Study", "audit", "open_study", "run_sweep", "train_trial"]
