"""Stimuli, the indices that physiologists measure with them, and `probe`, which runs them all."""
