"""The caller's own workstation, which must run Linux.

`owner.py` lends it and takes it back, and `entries.py` writes maxrm's desktop entries.
"""
