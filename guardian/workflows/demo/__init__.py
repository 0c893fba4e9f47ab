"""The demo and the bundled scenarios."""
