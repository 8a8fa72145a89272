"""What runs at the two ends of a channel, the byte stream that the launcher relays to a runner.

`blocking.py` serves transfers of logs, staged files and images. `terminal_flows.py` and
`terminal_modes.py` serve interactive jobs.
"""
