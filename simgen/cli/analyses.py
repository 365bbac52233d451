"""Commands that measure a network."""
