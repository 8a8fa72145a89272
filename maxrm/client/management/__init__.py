"""Starts, stops, joins and backs up whole pools."""
