"""Reading a chat that was held elsewhere, from plain data. Nothing here is stored, fetched or run."""
