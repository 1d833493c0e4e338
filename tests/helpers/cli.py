"""Calls the `tubetalk` command in the test process."""

from tubetalk.commands.main import main


def run_cli(*arguments):
    """Run one command. A user error raises SystemExit with the message as its code."""
    main([str(argument) for argument in arguments])
