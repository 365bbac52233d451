"""How long work tells its caller how far it has come."""

from collections.abc import Callable

Watcher = Callable[[int, int, str], None]
"""Is told the clips done, the clips in all, and a note."""
