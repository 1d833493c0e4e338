"""The command line: the only package that prints or names a flag.

`main` imports every command module, so those modules import heavy libraries (torch, numba,
matplotlib, Ray) only inside their `run_*` function.
"""
