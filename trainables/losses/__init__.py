"""Losses as small pure functions."""

from trainables.losses.infonce import a_infonce

__all__ = ["a_infonce"]
