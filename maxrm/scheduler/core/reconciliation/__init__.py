"""The reconciliation part of the core."""
