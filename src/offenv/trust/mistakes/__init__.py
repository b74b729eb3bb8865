"""Mistakes in the set-up, found by replaying the logs as they are and as they may have been meant."""
