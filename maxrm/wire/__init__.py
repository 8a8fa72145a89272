"""Messages, keys and sockets."""
