"""Benchmarks and reproductions of the papers. Run each with `python -m tools.NAME`."""
