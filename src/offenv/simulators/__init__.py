"""Users' simulators behind one checked interface."""
