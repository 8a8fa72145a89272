"""How messages travel: their encoding and framing, the sockets, the event loop and etcd."""
