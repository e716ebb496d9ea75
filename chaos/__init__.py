"""Drives a real cluster through faults, then checks that nothing was lost. See docs/reliability.md."""
