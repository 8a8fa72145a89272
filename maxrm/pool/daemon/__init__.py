"""The node daemon, which runs a host's services, and the ways to start, reload and stop it."""
