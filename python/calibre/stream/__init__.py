"""Rows that come in batches: summaries and the monitor."""
