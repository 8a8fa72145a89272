"""The texts here are those that a runner of release 0.1.0 sends, so they never change."""

import pytest

from maxrm.model.failures import classify

CHANGED = "has changed since the checkpoint, and maxrm never rolls back your files"
TEXTS = {
    "disk_full": [
        "the disk that holds checkpoints is full",
        "the disk that holds checkpoints is full (30 MiB needed, 7 free)",
        "/var/tmp/maxrm-1/x/staging/y: No space left on device",
    ],
    "over_cap": ["your checkpoints on this host would take 9 MiB, over the pool's cap of 8 MiB"],
    "image_corrupt": [
        "the checkpoint is damaged (pages-1.img fails its checksum)",
        "the checkpoint is damaged (its manifest fails its checksum)",
    ],
    "image_missing": ["the checkpoint is no longer on this host"],
    "file_changed": [
        "/out has changed since the checkpoint, and maxrm cannot undo that",
        f"/home/a/out {CHANGED}",
        f"/the checkpoint is damaged {CHANGED}",
    ],
    "host_unfit": [
        "this host has another libc than the job was started with (/lib/libc.so.6)",
        "this host has another version of /bin/x than the job was started with",
        "this host's CPU lacks instructions that the job may be using",
        "this host does not allow the namespaces that a restore needs",
        "this host has too little free memory",
        "your account has another user or group id on this host",
        "a port on which the job listens is taken on this host",
        "the job needs its lock on /home/a/db, which is still taken",
        "/data/x, which the job uses, is not on this host",
        f"/it {CHANGED}/x, which the job uses, is not on this host",
    ],
    "link_broken": ["the copy of the checkpoint was cut short", "the transfer broke off"],
    "job_blocked": [
        "it uses a GPU (/dev/nvidia0), whose state cannot be saved",
        "it has a network socket open (TCP, to port 22)",
        "it is connected to a display (X11), which cannot move with it",
        "it watches files for changes (inotify), which cannot be saved",
        "its process gdb forbids reading its memory",
    ],
    "unknown": ["", "CRIU did not finish within 60 s", "cannot read the checkpoint: I/O error"],
}


@pytest.mark.parametrize(("kind", "text"), [(k, text) for k in TEXTS for text in TEXTS[k]])
def test_a_text_of_the_first_release_gets_its_kind(kind, text):
    assert classify("unknown", text) == kind


def test_a_kind_that_was_sent_counts_whatever_the_text_says():
    assert classify("host_unfit", "the checkpoint is damaged (x)") == "host_unfit"
