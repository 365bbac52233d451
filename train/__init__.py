"""The training loop, its objectives, and evaluation."""
