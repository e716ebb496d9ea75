"""The work that workflows call by name."""
