"""Faster ways to compute what the plain model would."""
