"""Record and replay: whether a Python patch keeps its behaviour, and has a general gain."""
