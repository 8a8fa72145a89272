"""Links over SSH: OpenSSH resolves the settings, and paramiko holds the connections."""
