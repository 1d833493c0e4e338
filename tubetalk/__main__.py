"""Entry point of `python -m tubetalk`."""

from tubetalk.commands.main import main

if __name__ == "__main__":
    main()
