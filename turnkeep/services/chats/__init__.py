"""Changing, reserving, forking and reading chats."""
