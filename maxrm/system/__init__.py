"""What is specific to one operating system.

This is the lowest layer, and it imports nothing else of maxrm. `linux/` holds what only Linux has.
The modules beside it work on any system.
"""
