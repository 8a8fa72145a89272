"""Homes on NFS, and accounts from SSSD."""

from tests.vms.jobs import ANY_CPU, history, python_job

MOVED_TWICE = [("ws2", "migrated"), ("ws1", "migrated"), ("ws2", "completed")]

DELETED_FILES = python_job("""
import mmap, subprocess, tempfile
files = [tempfile.TemporaryFile(dir=folder, buffering=0) for folder in (".", "/home/project")]
files.append(tempfile.TemporaryFile(dir="/var/tmp/project", buffering=0))
for file in files:
    file.write(b"before ")
mapped = mmap.mmap(files[0].fileno(), 6)
shell = ["sh", "-c", "read line; printf child"]
child = subprocess.Popen(shell, stdin=subprocess.PIPE, stdout=files[1])
ready()
mapped[:1] = b"B"
child.communicate()
for file in files:
    file.write(b" after")
    file.seek(0)
    print(file.read().decode())
""")

LOOKUPS = python_job("""
import grp, pwd
print(pwd.getpwnam("bob").pw_uid)
ready()
print(pwd.getpwnam("owner").pw_uid, grp.getgrgid(61003).gr_name)
""")


def test_deleted_files_that_are_still_open_move_with_the_job(lab):
    for machine in lab.machines:
        machine.root("install -d -g project -m 2775 /var/tmp/project")
    job = lab.start_job("ws2", *ANY_CPU, *DELETED_FILES)
    left = "find /srv/home -name '.nfs*'"
    assert len(lab.ws1.root(left).split()) == 2
    lab.maxrm("migrate", job)
    lab.maxrm("migrate", job)
    assert history(lab.let_go(job)) == MOVED_TWICE
    assert lab.output(job) == "ready\nBefore  after\nbefore child after\nbefore  after"
    assert lab.ws1.root(left) == ""


def test_a_result_can_be_read_as_soon_as_its_job_has_ended(lab):
    # This mount of the home trusts what it knows of a folder for an hour, instead of a minute.
    options = "acdirmin=3600,acdirmax=3600,nosharecache"
    lab.ws1.root(f"mount -m -t nfs4 -o {options} ws1:/srv/home/alice /mnt/alice")
    lab.ws2.root("ln -sfn /home/alice /mnt/alice")
    submit = "cd /mnt/alice; maxrm submit --host ws2 -- cp /etc/debian_version"
    try:
        lab.job_in(lab.sh(f"{submit} a.txt"), "completed")
        assert lab.sh("cat /mnt/alice/a.txt").startswith("13")

        lab.sh("! test -e /mnt/alice/b.txt")
        lab.job_in(job := lab.sh(f"{submit} b.txt"), "completed")
        assert lab.run("cat", "/mnt/alice/b.txt", check=False).returncode == 1
        assert lab.sh(f"maxrm wait {job}; cat /mnt/alice/b.txt").startswith("13")
    finally:
        lab.ws1.root("umount -l /mnt/alice")


def test_a_job_that_looks_up_names_moves_with_or_without_the_mapped_cache(lab):
    plain = lab.start_job("ws2", *ANY_CPU, *LOOKUPS)
    cached = lab.start_job("ws2", *ANY_CPU, "--env", "SSS_NSS_USE_MEMCACHE=YES", *LOOKUPS)
    maps = "cat $(pgrep -u alice -f getpwnam | sed 's|.*|/proc/&/maps|') 2>/dev/null"
    assert lab.ws2.root(f"{maps} | grep -c /sss/mc/passwd") == "1"
    for job in (plain, cached):
        lab.maxrm("migrate", job)
        assert lab.job(job)["move_caveats"] == []
        lab.maxrm("migrate", job)
        assert history(lab.let_go(job)) == MOVED_TWICE
        assert lab.output(job) == "61003\nready\n61004 bob"
