"""Gazebo, stepped in lock-step in a process of its own."""
