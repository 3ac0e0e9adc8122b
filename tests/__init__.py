"""The lab, the simulator, the benchmark, and the tests that use them."""
