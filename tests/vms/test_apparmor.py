"""Ubuntu's restriction on user namespaces, as far as Debian's kernel can play it.

That kernel lacks Ubuntu's switch, but enforces the same rule within a profile. So the programs
here run under one that allows everything else, and that hands over to other profiles by path.
"""

import json

from tests.vms.machines import PYTHON

RESTRICTION = """abi <abi/4.0>,
profile restricted flags=(attach_disconnected) {
  /{,**} rwlkm, /** pix,
  capability, network, unix, signal, ptrace, mount, umount, dbus, mqueue,
}"""
RESTRICTED = ("/usr/bin/aa-exec", "-p", "restricted", "--")


def test_the_launcher_gets_namespaces_and_neither_other_programs_nor_jobs_inherit_it(lab):
    ws2 = lab.ws2
    ws2.root("apparmor_parser -r", input=RESTRICTION)

    def as_owner(*words, **options):
        return ws2.run(*RESTRICTED, *words, user="owner", **options)

    def problem():
        return json.loads(as_owner(PYTHON, "-m", "maxrm.migrate.probe").stdout)["problem"]

    assert "does not allow the namespaces" in problem()
    line = ws2.python("from maxrm.sandbox.apparmor import *; print(install_line())")
    ws2.root(line.replace("sudo ", ""))
    try:
        assert problem() is None
        assert as_owner("unshare", "--user", "true", check=False).returncode == 1
        shown = "echo $PPID; cat /proc/self/attr/apparmor/current"
        output = as_owner("maxrm", "run", "--movable", "--shell", shown).stdout
        assert output.split() == ["1", "unconfined"]
    finally:
        ws2.maxrm("down", user="owner", check=False)
        ws2.root("rm /usr/local/libexec/maxrm-launcher")
