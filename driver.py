"""Train tubetalk: `python driver.py --iters 60`. The same as `tubetalk train`."""

import sys

from tubetalk.commands.main import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
