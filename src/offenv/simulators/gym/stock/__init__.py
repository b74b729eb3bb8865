"""Unwrapped stock environments, stepped as arrays once that is seen to match the live ones."""
