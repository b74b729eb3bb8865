"""Regression, networks and the one compiled training loop. Knows arrays, not episodes."""
