"""The tray icon for the owner of a workstation."""
