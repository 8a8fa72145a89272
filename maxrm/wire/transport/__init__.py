"""How messages travel. Begin with `codec.py`, which encodes them.

`frames.py` and `duplex.py` carry them on byte streams, and `sockets.py` on ZeroMQ. `loop.py` is a
small event loop.
"""
