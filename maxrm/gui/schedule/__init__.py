"""The Schedule view: recurring jobs and reservations."""
