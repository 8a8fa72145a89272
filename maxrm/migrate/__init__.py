"""Checkpoints without root: namespaces for a job, its dump and restore, and the store of images.

A supervisor is forked by `namespaces.fork_init`, and calls `dump.dump` or `restore.restore`.
Everything here blocks, and is light enough to be loaded in every supervisor.
"""
