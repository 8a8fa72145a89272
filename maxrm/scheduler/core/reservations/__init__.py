"""Hosts that are reserved for some users, or for maintenance, during a window of time.

`booking.py` handles the requests, `search.py` finds free hosts, `book.py` holds the durable list,
and `enforcement.py` clears the hosts in time. The constraint that keeps other jobs off them is in
`placement/reservation_filter.py`.
"""
