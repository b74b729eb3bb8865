"""Users' policies behind one checked interface."""
