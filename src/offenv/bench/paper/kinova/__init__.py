"""A Kinova Gen3 arm. The "real" arm is a simulated stand-in."""
