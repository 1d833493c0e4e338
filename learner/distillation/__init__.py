"""Training a causal network to match a model that sees whole recordings."""
