"""The monitor slave, which measures one host and tells its guests when the owner wants it.

Begin with `service`, the event loop. `metrics/` measures the host, and `owner/` decides from that
whether the owner is there. `guests` turns the decision into a verdict for each job, and `uplink`
reports to the monitor masters. Supervisors, desktop watchers and `maxrm owner` connect through
`local_server`. `desktop/` reads the idle time of X11, Wayland and GNOME.

To add a sign of the owner, see the list OWNER_SENSORS in `owner/sensors.py`. This process runs on
every workstation, so keep its imports small.
"""
