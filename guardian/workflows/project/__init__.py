"""init, doctor, and the GitHub pull request comment."""
