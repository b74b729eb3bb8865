"""Logs of the real system, read and checked once."""
