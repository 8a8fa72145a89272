"""A real maxrm pool on a rig's hosts."""

from xml.sax.saxutils import quoteattr

from tests.rig.commands import Commands
from tests.rig.polling import eventually

# Each host samples the machine's load at another moment, and that noise can outweigh its speed.
BY_SPEED = '<placement speed="100"/>'


class Pool(Commands):
    """Writes /home/pool/resources.xml for the rig's hosts. Nothing runs until `up`.

    `hosts` maps a host's name to its attributes, and defaults to all the rig's hosts. `owner` holds
    attributes of <owner>, and `xml` any further elements. Commands take `on=HOST` and `user=NAME`,
    and by default run as `pool` on `default_host`, which is the first host.
    """

    def __init__(self, rig, *, hosts=None, schedulers=(), owner=None, xml="", program="maxrm"):
        self.rig, self.program = rig, program
        self.hosts = hosts or {host.name: {} for host in rig}
        self.schedulers, self.owner, self.xml = schedulers, owner or {}, xml
        self.default_host = next(iter(self.hosts))
        self.write_file()

    def write_file(self):
        def element(name, attributes):
            pairs = [f"{key}={quoteattr(str(value))}" for key, value in attributes.items()]
            return f"<{name} {' '.join(pairs)}/>"

        # All the hosts share the machine's processors, so load says nothing of an owner.
        lines = [element("owner", {"cpu": "off"} | self.owner), self.xml]
        lines += [element("scheduler", {"host": name}) for name in self.schedulers]
        lines += [element("host", {"hostname": name} | more) for name, more in self.hosts.items()]
        self.file = self.rig.write(
            "resources.xml", "\n".join(['<pool name="lab">', *lines, "</pool>\n"])
        )

    def up(self, *flags, **options):
        """Applies the attributes as they are now, and waits until the hosts that are on report."""
        self.write_file()
        self.up_result = self.maxrm("up", self.file, *flags, timeout=150, **options)
        on = {name for name in self.hosts if name in self.rig.hosts and self.rig[name].is_up}

        def reporting():
            states = self.host_states()
            assert all(states.get(name, "down") != "down" for name in on), states
            return True

        eventually(reporting, "the hosts to report")
        return self

    def join(self, user):
        self.maxrm("join", self.schedulers[0] if self.schedulers else self.default_host, user=user)

    def host_states(self):
        return {host["name"]: host["state"] for host in self.json("hosts")}

    def spawn(self, *argv, on=None, **options):
        return self.rig[on or self.default_host].spawn(*argv, **options)
