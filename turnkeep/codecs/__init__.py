"""Envelope encryption, and how it meets Temporal."""
