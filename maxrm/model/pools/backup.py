"""What a backup or a restore did."""

from msgspec import Struct


class BackedUp(Struct, frozen=True, kw_only=True):
    pool: str
    made_at: float
    ended_jobs: int


class Restored(Struct, frozen=True, kw_only=True):
    restored_jobs: int  # unfinished ones that the pool did not have
    held_jobs: int  # all that are held now
    next_id: str
    epoch: int  # every later master has a higher one
