"""One parser for each benchmark tool's result format."""
