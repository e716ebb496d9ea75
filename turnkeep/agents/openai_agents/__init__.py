"""openai-agents agents, journaled by wrapping their models and tools."""
