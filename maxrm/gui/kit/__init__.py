"""What the views are made of. Nothing here knows about a pool."""
