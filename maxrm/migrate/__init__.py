"""Checkpoints jobs, keeps their images and restores them."""
