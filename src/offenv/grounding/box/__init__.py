"""Grounding for Box observations."""
