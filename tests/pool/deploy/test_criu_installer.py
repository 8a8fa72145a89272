"""`up --install` on hosts whose CRIU is missing or broken."""

from maxrm.migrate import criu
from tests.rig import Pool, eventually

COUNT = "i=0; until [ -e stop ]; do i=$((i + 1)); echo $i; sleep 0.1; done"


def hide(host, pattern):
    host.sh(f"for f in {pattern}; do mount --bind /dev/null $f; done", user="root")


def test_criu_is_copied_with_its_libraries_and_moves_another_users_job(make_rig):
    rig = make_rig("ws1", "bare", "old")
    for host in rig:
        hide(host, criu.find())
    too_old = rig.write("old", "#!/bin/sh\necho unrecognized option; exit 1\n", mode=0o755)
    rig["old"].sh("cp -a /usr/sbin /run/sbin && mount --bind /run/sbin /usr/sbin", user="root")
    rig["old"].sh(f"cp {too_old} /usr/sbin/criu", user="root")
    hide(rig["bare"], "/usr/lib/*/libprotobuf-c.so.1")
    pool = Pool(rig).up("--install")
    assert "host has a working CRIU to copy" in pool.up_result.stderr

    rig["ws1"].run("umount", criu.find(), user="root")
    pool.up("--install").join("alice")
    assert "CRIU from ws1 in /home/pool/.local/share/maxrm/criu-" in pool.up_result.stdout
    eventually(
        lambda: not any(host["checkpoint_problem"] for host in pool.json("hosts")), "the probes"
    )
    alice = {"user": "alice"}
    checks = [f for f in pool.json("doctor", check=False, **alice) if f["check"] == "checkpoints"]
    assert [finding["verdict"] for finding in checks] == ["ok"] * 3

    job = pool.submit("--exclude", "ws1", "--", "sh", "-c", COUNT, **alice)
    (target,) = {"bare", "old"} - {pool.job_in(job, "running", **alice)["host"]}
    pool.maxrm("migrate", job, "--to", target, **alice)
    rig.write("stop", "", **alice)
    assert pool.job_in(job, "completed", **alice)["host"] == target
    numbers = pool.maxrm("logs", job, **alice).stdout.split()
    assert numbers == [str(n + 1) for n in range(len(numbers))] != []
    assert "CRIU" not in pool.up("--install").up_result.stdout
