"""What maxrm's processes send to each other, and the files that they share.

    rpc/         requests to the scheduler, and their client; begin with `rpc/requests.py`
    messages/    the messages of every other protocol
    channels/    the two ends of a stream to a runner: terminals, logs, staged files and images
    transport/   encoding, framing, sockets and the event loop

`etcd.py` is a client of etcd. `folders.py` and `stored.py` say where and how files are kept.

A message's class name is its tag on the wire. Neither that nor a field's name may change, and a
new field needs a default.
"""
