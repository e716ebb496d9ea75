"""The database's part in chat lists: rows, marks and the outbox."""
