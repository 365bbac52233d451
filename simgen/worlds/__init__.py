"""The embedded simulator's worlds, and the kit that they are built from."""
