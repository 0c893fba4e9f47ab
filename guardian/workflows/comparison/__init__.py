"""gate, ab, compare, check and bisect, with the repair contract and the handoff pack."""
