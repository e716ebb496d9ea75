"""A small shop to try turnkeep on: `agents` has its agents, `tenant` its people, and `tour` is `turnkeep demo`."""
