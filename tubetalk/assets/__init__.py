"""The shipped weights, and the files that `python -m tubetalk.assets` builds from them."""
