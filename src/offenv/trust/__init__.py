"""Overlap, intervals and verdicts."""
