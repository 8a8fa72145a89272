"""The cron part of the core."""
