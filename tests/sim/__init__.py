"""Xen's real schedulers in user space, on a virtual clock. See docs/simulator.md."""
