"""What `turnkeep serve` serves: thin shells over the client. It needs the `http` extra."""
