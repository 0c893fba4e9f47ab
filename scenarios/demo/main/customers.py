def unique(names):
    """Each name once, in the order of first appearance."""
    seen = set()
    result = []
    for name in names:
        if name not in seen:
            seen.add(name)
            result.append(name)
    return result
