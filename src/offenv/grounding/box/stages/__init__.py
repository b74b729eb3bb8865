"""The stages of grounding, one to a file. `STAGES` in ../fit.py puts them in order."""
