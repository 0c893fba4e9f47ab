"""experiment: the same pinned tasks under several conditions, in pairs."""
