"""Simulated stand-ins for real walking robots, whose faults are drawn at random."""
