"""Attacks on images in 0..1."""
