"""The training workers as Ray actors. No other package imports Ray."""
