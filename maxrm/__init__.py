"""maxrm turns idle workstations into one computer. The public API is `maxrm.client`."""

__version__ = "0.1.0"

# Every process of a pool imports this module, and some would not otherwise load `typing`.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from maxrm.client.executor import Executor as Executor
else:

    def __getattr__(name: str) -> object:
        if name != "Executor":
            raise AttributeError(f"module 'maxrm' has no attribute {name!r}")
        from maxrm.client.executor import Executor

        return Executor
