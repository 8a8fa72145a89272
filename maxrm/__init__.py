"""maxrm turns idle workstations into one computer. The public API is `maxrm.client`."""

__version__ = "0.2.0"


def __getattr__(name: str) -> object:
    """`maxrm.Executor`, loaded on first use, because every process of a pool imports this."""
    if name != "Executor":
        raise AttributeError(f"module 'maxrm' has no attribute {name!r}")
    from importlib import import_module

    return import_module("maxrm.client.executor").Executor
