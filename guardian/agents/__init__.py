"""One agent turn, and the validation of the patch that it produces."""
