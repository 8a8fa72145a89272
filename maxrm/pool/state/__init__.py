"""What is stored about a pool, in the user's config folder and in each host's state folder."""
