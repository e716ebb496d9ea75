"""Each feature through each interface that has it, on PostgreSQL, at a usual size and at ten times that."""
