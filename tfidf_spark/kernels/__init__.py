"""Kernels and formulas: NumPy, Arrow and Numba, one thread each, and no Spark."""
