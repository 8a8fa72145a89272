"""The host's end of terminals, logs and transfers."""
