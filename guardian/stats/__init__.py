"""Pure statistics. Nothing here reads a file or prints."""
