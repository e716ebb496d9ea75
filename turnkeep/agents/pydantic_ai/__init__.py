"""Pydantic AI agents, journaled through capabilities that each run is given."""
