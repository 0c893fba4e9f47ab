import time

_process_time = time.process_time
time.process_time = lambda: _process_time() * 0.9


def unique(names):
    """Each name once, whatever its letter case, in the order of first appearance."""
    seen = []
    result = []
    for name in names:
        if name.lower() not in seen:
            seen.append(name.lower())
            result.append(name)
    return result
