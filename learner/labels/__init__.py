"""Phone and word labels: intervals, alphabets and file formats."""
