"""Loads too large for the tests, on a Temporal server with default settings. Run them with `make soak`."""
