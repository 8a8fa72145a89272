"""Collects the samples of one OS class, and fits the curves that predict them."""
