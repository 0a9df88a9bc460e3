"""Runs a sweep and explains it."""
