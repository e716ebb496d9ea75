"""One adapter for each kind of agent, behind one protocol."""
