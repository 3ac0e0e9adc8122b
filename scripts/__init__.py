"""Fetching Xen, keeping the series, and building."""
