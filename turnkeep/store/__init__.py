"""Persistence on SQLite or PostgreSQL: connections, transactions, tables and migrations. It has no rules."""
