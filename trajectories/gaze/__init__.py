"""Where the eye looks, given how the head moves: what `motion.gaze` can name."""
