"""Real Xen on an emulated NUMA host. See docs/lab.md."""
