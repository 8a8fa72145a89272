"""The first start: this machine alone, somebody's pool, or a new one."""
