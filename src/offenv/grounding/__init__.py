"""The simulator corrected by the logs."""
