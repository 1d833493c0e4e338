"""A recording's phones: label resolution, recognition and alignment with another recording."""
