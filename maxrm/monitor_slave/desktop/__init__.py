"""Senses that there was input on a desktop, never what it was."""
