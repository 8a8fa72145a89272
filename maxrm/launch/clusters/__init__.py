"""Stands in for a runner on a cluster, which has a batch system of its own and no maxrm."""
