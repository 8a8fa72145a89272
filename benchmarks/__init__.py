"""Measures maxrm and its rivals on real hosts, all on this machine. See docs/performance.md."""
