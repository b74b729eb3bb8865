"""Checks on the logs against the simulator. Every entry point runs them."""
