"""Runs a command on a revision: git, checkouts, the sandbox and processes. No statistics."""
