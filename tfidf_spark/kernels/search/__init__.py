"""Exact nearest neighbours of sparse vectors. `neighbors.py` is the way in."""
