"""Training methods: what to synthesize, which batches to draw and which losses to minimize."""
