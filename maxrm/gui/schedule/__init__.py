"""The Schedule view. `view.py` puts its tabs together: recurring jobs and reservations."""
