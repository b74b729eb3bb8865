"""Tries a simulator's sync out before any answer depends on it."""
