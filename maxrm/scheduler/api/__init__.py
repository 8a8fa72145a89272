"""The scheduler's side of the client protocol, whose requests are defined in `maxrm.wire.rpc`.

Begin with `routes.py`, which lists the handler of each request. `server.py` receives calls, and
`router.py` passes each to the core, to a function in `handlers/`, or to `subscriptions.py`. The
handlers share the other modules.
"""
