def unique(names):
    """Each name once, whatever its letter case, in the order of first appearance."""
    seen = set()
    result = []
    for name in names:
        key = name.lower()
        if key not in seen:
            seen.add(key)
            result.append(name)
    return result
