"""Families of system whose faults, logs and target policies are drawn at random."""
