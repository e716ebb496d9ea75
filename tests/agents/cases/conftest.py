from tests.agents.parity.fixtures import desk, kind, open_desk  # noqa: F401
