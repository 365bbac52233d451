"""What the loop drives: a run's folder, its stages, and each step."""
