"""Requests to the scheduler, and the client that sends them. Begin with `requests.py`."""
