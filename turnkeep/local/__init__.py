"""Servers on this machine, for development, the demo and tests."""
