"""Readers that turn the files users write into the model."""
