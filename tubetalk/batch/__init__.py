"""Processing many files on all cores."""
