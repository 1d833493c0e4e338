"""The front end for a stream, which has no future samples."""
