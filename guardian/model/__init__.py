"""Frozen records, units and directions: the nouns that every other layer shares."""
