"""Sun and Wu's EmJEm: sample parameters, simulate them, and learn to predict them back.

The forward process is the tube, unless the config names another. docs/emjem.md lists each
departure from the paper.
"""
