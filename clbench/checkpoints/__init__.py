"""Saving a run, and bringing it back to exactly where it was."""
