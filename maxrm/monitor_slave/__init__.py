"""Samples one host and senses its owner."""
