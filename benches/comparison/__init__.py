"""The parts of `compat.py`. Those that import `calibre` run once for each package."""
