"""The tray icon for a workstation's owner. `icon.py` is the icon, and `panel.py` its window."""
