"""Checking pool files."""

from maxrm.pool.settings import check_pool_file

__all__ = ["check_pool_file"]
