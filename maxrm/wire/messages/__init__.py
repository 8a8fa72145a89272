"""The messages of each protocol between maxrm's processes, one module for each protocol."""
