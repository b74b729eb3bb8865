"""The parts of the search for mistakes in the set-up, which `checks/mistakes.py` runs."""
