"""What a whole pool makes of its hosts' owners."""

import os
import pty
import signal

from tests.monitor_slave.desktops import Xvfb
from tests.rig import Pool, eventually


def test_a_jobs_terminal_is_not_the_owner_and_an_unsensed_desktop_says_so(make_rig):
    rig = make_rig("ws1", "desk")
    pool = Pool(rig, hosts={"ws1": {"dedicated": "true"}, "desk": {}}).up()

    def desk():
        return pool.json("hosts", "desk")[0]

    keyboard, terminal = pty.openpty()
    streams = {"stdin": terminal, "stdout": terminal, "stderr": terminal}
    script = "tty >tty; read line; echo $line >typed; read line"
    client = pool.spawn("maxrm", "run", "--host", "desk", "--", "sh", "-c", script, **streams)
    with open(keyboard, "wb", buffering=0) as keys:
        os.close(terminal)
        eventually(lambda: "pts" in (rig.home() / "tty").read_text(), ignoring=(OSError,))
        keys.write(b"hello\n")
        eventually((rig.home() / "typed").exists)

        def measured():
            (status,) = rig["desk"].json("owner", "status", user="owner")
            return status["guests"][0]["memory_mib"] and status

        status = eventually(measured, ignoring=(IndexError,))
        assert (status["state"], status["idle_s"]) == ("absent", None)
        keys.write(b"\n")
        assert client.wait(60) == 0
    assert (desk()["state"], desk()["sensor"]) == ("available", "terminal")

    desktop = Xvfb(rig["desk"])
    rig["desk"].kill("-m maxrm.monitor_slave /", signal.SIGHUP)
    eventually(lambda: desk()["state"] == "unknown")
    assert "maxrm owner install" in pool.maxrm("hosts").stdout
    desktop.watch()
    eventually(lambda: (desk()["state"], desk()["sensor"]) == ("owner", "x11"))
