"""Pydantic AI agents, journaled through its interface for durable engines."""
