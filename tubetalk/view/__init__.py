"""Visualization of vocal tract movements as an HTML page, a video or a figure."""
