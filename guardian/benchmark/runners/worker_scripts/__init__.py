"""Scripts that run in the measured project's interpreter. Guardian copies them, and imports none.

The Python ones keep to the standard library and to the syntax of 3.9.
"""
