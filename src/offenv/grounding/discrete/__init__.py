"""Grounding for Discrete observations."""
