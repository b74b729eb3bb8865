"""Faults in the logs themselves, one kind a file. docs/dirty-logs.md describes them."""
