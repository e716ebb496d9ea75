"""What is remembered, on SQLite or PostgreSQL. Its functions take a transaction and run off the event loop."""
