"""Restores what finished tools changed in an agent's dependencies: Pydantic AI's `deps`, openai-agents' `context`."""
