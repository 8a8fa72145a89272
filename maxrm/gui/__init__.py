"""The desktop program. Its public part is `maxrm.gui.widgets`.

`start.py` starts Qt, `window.py` is the main window, and `link.py` is the connection that all views
share. Each view has a folder: `submit/`, `jobs/`, `sessions/`, `hosts/`, `schedule/`, `admin/` and
`first_start/`. `tray/` is the owner's icon, and `kit/` has the widgets that views are built from.
"""
