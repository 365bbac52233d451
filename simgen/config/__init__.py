"""A corpus's configuration: its keys, and reading them from files and options."""
