from maxrm.client.executor import Executor as Executor

__version__: str
