"""`Chats` and its handles. It imports no agent SDK."""
