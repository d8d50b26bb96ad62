"""Benchmarks. Each module is a command; see docs/speed.md."""
