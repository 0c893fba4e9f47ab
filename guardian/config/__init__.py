"""The schema of guardian.toml, and its loader."""
