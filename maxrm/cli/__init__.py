"""The maxrm command."""
