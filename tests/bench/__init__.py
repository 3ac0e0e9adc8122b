"""`make bench`. See docs/benchmark.md."""
