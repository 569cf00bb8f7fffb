"""Clients that bring their own loop, and the processes that they run in."""
