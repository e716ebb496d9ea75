"""`turnkeep keys`."""

from turnkeep.cli.command import command, group
from turnkeep.cli.output import Output

commands = group("keys", "The keys that seal content.")


@command(commands)
def generate(out: Output) -> None:
    """Print a new root key, for TURNKEEP_ROOT_KEY. Keep it safe: without it no chat can be read."""
    from turnkeep.codecs.root import generate_root_key

    key = generate_root_key()
    out.done(key, {"root_key": key})
