"""Deterministic and thin: they order and drive, hold facts only, and call activities by name."""
