"""Requests to a forward process, their execution and the replay buffer of results."""
