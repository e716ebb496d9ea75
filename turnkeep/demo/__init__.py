"""A small shop to try turnkeep on: its agents, their model, its people, and the worker."""
