"""Durable, private conversations for AI agents on Temporal."""
