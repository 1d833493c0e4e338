"""The labelers of `guide` ema. They label the training clips once, and never run at inference."""
