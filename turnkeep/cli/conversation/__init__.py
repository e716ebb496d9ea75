"""`turnkeep conversation`."""

from turnkeep.cli.command import group
from turnkeep.cli.conversation import deleting, files, importing, listing, rating, reading, sending, sharing

commands = group("conversation", "Start, continue, read, share and list chats.")
for _part in (sending, reading, files, importing, listing, sharing, rating, deleting):
    commands.add_typer(_part.commands)
