"""Running turns: attempts, history, the stream, the tool log and requests."""
