"""Inspects hosts over SSH, for `maxrm doctor` and the admin's login, ps, kill and reboot."""
