"""One module for each verb, named after it. `maxrm/cli/__init__.py` says how to add one."""
