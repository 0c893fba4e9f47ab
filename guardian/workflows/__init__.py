"""One module for each thing that Guardian does, composed from the layers below."""
