"""Senses that there was input on a desktop, never what it was.

Begin with `watcher`, which runs in the owner's session and reports to the monitor slave. To support
another desktop, see the list DESKTOP_SENSORS in `selection.py`.

A watcher outlives an upgrade and may import `gnome` and `bus` only afterwards. Those two must keep
their paths, and the names that they import from `sensor`.
"""
