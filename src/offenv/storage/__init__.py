"""Versioned files, written atomically and never pickled."""
