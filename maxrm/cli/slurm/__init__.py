"""Look-alikes of Slurm's commands, for the tools that call them. They use `maxrm.client`.

`maxrm slurm-commands` and the runner write programs that start `__main__.py`. Each command is the
function `main` of the module with its name. They print nothing on stderr when they succeed, since
some callers read both streams as one.
"""
