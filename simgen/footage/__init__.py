"""Real video: reading self-motion from it, and making corpora of it."""
