"""Giving each side of a comparison the dependencies that its own manifests declare."""
