"""Attacking the finalists."""
