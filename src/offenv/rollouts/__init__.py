"""Run a policy, or replay a log, in any simulator."""
