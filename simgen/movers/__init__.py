"""Things that move: their settings, their figures, and how they are placed about an observer."""
