"""Search over sealed chats, and the index that makes it quick."""
