"""The suites of `run.py`, and what they share."""
