"""Tables of measurements with one row per labeled token of a corpus."""
