"""Brings a pool's services up, keeps them up and takes them down."""
