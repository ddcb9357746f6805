"""Validating a model: tables by group, paired comparisons, smooth curves and net benefit."""
