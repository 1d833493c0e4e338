"""The tracks of a result: names, units and derivation."""
