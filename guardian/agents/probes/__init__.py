"""Code that runs in the measured project's Python: the standard library only, from Python 3.9.

Guardian never imports it. `probe_runner` copies this package into a checkout.
"""
