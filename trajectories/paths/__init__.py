"""The ways to make a trajectory: what `motion.path` can name."""
