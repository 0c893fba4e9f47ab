"""Processes, sandbox, checkouts, suite runners and pairing."""
