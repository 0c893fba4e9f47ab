"""Evidence and configuration in; verdicts, readiness and contract out."""
