"""Tests that boot nothing: our C files compiled alone, the series, and the packages."""
