"""Scoring a frozen encoder, always in float32."""
