"""Predicting recorded neurons from the layers of a model."""
