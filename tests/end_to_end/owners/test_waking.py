import os

from tests.rig import Pool, eventually
from tests.rig.commands import PIPES
from tests.rig.logind import LOGIND, System

# It hears only broadcasts, as a sleeping host answers no ARP request.
CARD = """
import socket, sys
card = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
card.bind(("192.0.2.255", 9))
card.settimeout(120)
print("listening", flush=True)
print(card.recv(1000).hex())
"""


def test_a_host_that_suspends_is_asleep_and_a_waiting_job_has_it_woken(make_rig, require):
    require(os.path.exists(LOGIND), "systemd-logind is not installed; run scripts/test")
    rig = make_rig("ws1", "ws2")
    system = System(rig["ws2"], delay_s=100)
    hosts = {"ws1": {}, "ws2": {"dedicated": "true"}}
    pool = Pool(rig, hosts=hosts, xml='<power wake-on-lan="true"/>').up()
    eventually(lambda: "maxrm" in system.call("ListInhibitors"), "the delay lock")
    system.call("Suspend", "boolean:false")
    eventually(lambda: pool.host_states()["ws2"] == "asleep", "ws2 to sleep")
    mac = rig["ws2"].sh("ip -br link show eth0").split()[2].replace(":", "")

    with rig["ws2"].spawn("python", "-c", CARD, user="root", text=True, **PIPES) as card:
        assert card.stdout.readline() == "listening\n"
        job = pool.submit("--host", "ws2", "--", "true")
        assert card.stdout.readline().strip() == "ff" * 6 + mac * 16
    eventually(lambda: "suspend.target" in system.init.lines, "the sleep")
    system.init.write_line("wake")
    pool.job_in(job, "completed")
