"""`up` with the SSH set-ups that people really have."""

import json
import re
import sys

import pytest

from tests.rig import Pool, eventually


def pool_file(rig, *hosts):
    lines = "".join(f'<host hostname="{host}" dedicated="true"/>' for host in hosts)
    return rig.write("resources.xml", f'<pool name="lab">{lines}</pool>')


def hostname_of(desk, host):
    return desk.maxrm("run", "--host", host, "--", "hostname").stdout.strip()


def test_an_agent_held_key_aliases_a_port_a_jump_host_and_a_chatty_bashrc_outlive_logout(make_rig):
    rig = make_rig("desk", "ws1", "gate")
    rig.add("ws2", ssh_port=2222)
    _, late = (rig.add(name, sshd=[f"AllowUsers *@{rig['gate'].ip}"]) for name in ("ws3", "late"))
    late.kill("sshd")
    desk, ssh = rig["desk"], rig.home() / ".ssh"
    before = (ssh / "authorized_keys").read_text()
    rig.write(".ssh/config", "Include lab.conf\n")
    rig.write(
        ".ssh/lab.conf",
        "Host first\n HostName ws1\nHost odd\n HostName ws2\n Port 2222\n"
        "Host hidden\n HostName ws3\nHost hidden late\n ProxyJump gate\n",
    )
    rig.write(".bashrc", "echo Welcome; printf 'no newline'; echo grumble >&2\n")
    pool_file(rig, "first", "odd", "hidden", "late")
    (ssh / "id_ed25519").rename(ssh / "put-away")

    assert "ssh-add" in desk.maxrm("up", check=False).stderr
    logged_in = ("ssh-agent", "sh", "-c", 'ssh-add -q ~/.ssh/put-away && "$@"', "sh")
    assert "only passes to the pool's hosts" in desk.run(*logged_in, "maxrm", "up").stdout

    (ssh / "config").rename(ssh / "config.away")
    assert [hostname_of(desk, name) for name in ("first", "odd", "hidden")] == ["ws1", "ws2", "ws3"]
    late.reboot()
    eventually(lambda: late.processes("maxrm.monitor_slave"), "the host behind the jump host")

    (ssh / "config.away").rename(ssh / "config")
    desk.run(*logged_in, "maxrm", "down")
    assert (ssh / "authorized_keys").read_text() == before


def test_unknown_host_keys_are_offered_together_and_a_changed_one_is_refused(make_rig):
    rig = make_rig("ws1", "ws2", "ws3")
    ws1 = rig["ws1"]
    rig.write(".ssh/known_hosts", "")
    pool_file(rig, "ws[1-3]")
    refusal = ws1.maxrm("up", check=False)
    assert refusal.returncode == 1
    assert "--accept-host-keys" in refusal.stderr
    for name in ("ws2", "ws3"):
        fingerprint = rig[name].sh("ssh-keygen -lf /etc/ssh/ssh_host_ed25519_key.pub").split()[1]
        assert fingerprint in refusal.stderr
    assert not ws1.processes("maxrm")

    terminal = "import pty; pty.spawn(['maxrm', 'up'])"
    shown = ws1.python(terminal, input="y\n")
    assert shown.count("Trust them all?") == 1
    assert "is up on 3 hosts" in shown

    key = rig["ws3"].disk / "etc/ssh/ssh_host_ed25519_key"
    key.unlink()
    rig.make_key(key)
    rig["ws3"].reboot()
    refusal = ws1.maxrm("up", "--accept-host-keys", check=False)
    assert refusal.returncode == 1
    assert "ws3: its SSH host key has changed" in refusal.stderr
    assert not rig["ws3"].processes("maxrm")
    ws1.sh(refusal.stderr.rpartition("if you know why, run ")[2].partition(" and try")[0])
    ws1.maxrm("up", "--accept-host-keys")
    assert hostname_of(ws1, "ws3") == "ws3"


def test_a_host_that_lacks_maxrm_is_named_and_install_puts_it_there(make_rig):
    rig = make_rig("ws1")
    rig.add("bare", maxrm=False)
    pool = Pool(rig)
    refusal = pool.maxrm("up", check=False)
    assert refusal.returncode == 1
    assert "bare: maxrm is not installed; 'maxrm up --install'" in refusal.stderr
    said = pool.maxrm("up", "--install").stdout
    assert "maxrm in /home/pool/.local/share/maxrm/" in said
    folder = re.search(r"does not find maxrm, it is in (/home/\S+)", said)[1]
    assert "is lent" in rig["bare"].sh(f"{folder}/maxrm owner status", user="owner")
    assert hostname_of(pool, "bare") == "bare"
    assert sys.prefix not in rig["bare"].processes("monitor_slave")[0].cmdline()[0]


def test_hosts_need_not_share_a_home_or_know_each_others_names(make_rig):
    rig = make_rig("ws1", "ws2")
    ws2 = rig["ws2"]
    ws2.sh("cp -a /home /var/tmp/own && mount --bind /var/tmp/own /home", user="root")
    hosts = {"head": {"IP": rig["ws1"].ip}, "far": {"IP": ws2.ip}}
    pool = Pool(rig, hosts=hosts, xml='<state dir="/var/tmp/lab state"/>')
    pool.default_host = "ws1"
    pool.maxrm("up")
    assert pool.maxrm("run", "--host", "far", "--", "hostname", cwd="/").stdout == "ws2\n"
    assert ws2.sh("ls '/var/tmp/lab state'") == "maxrm-61001"
    pool.maxrm("down")
    assert "maxrm" not in ws2.sh("cat .ssh/authorized_keys")


def test_two_names_for_one_machine_are_refused(make_rig):
    rig = make_rig("ws1", "ws2")
    pool_file(rig, "ws1", "ws2", rig["ws2"].ip)
    refusal = rig["ws1"].maxrm("up", check=False)
    assert refusal.returncode == 1
    assert "same machine as ws2" in refusal.stderr
    eventually(lambda: "same machine as ws2" in rig["ws1"].sh("cat /var/tmp/maxrm-*/*/tender.log"))
    assert hostname_of(rig["ws1"], "ws2") == "ws2"


def test_a_host_with_a_certificate_behind_two_jump_hosts_runs_jobs(make_rig):
    rig = make_rig("ws1", "outer", "inner")
    far = rig.add("far", sshd=[f"AllowUsers *@{rig['inner'].ip}"])
    authority = far.certify("-h", "-n", "far")
    known = f"@cert-authority f* {authority}\nouter {rig['outer'].public_key}\n"
    rig.write(".ssh/known_hosts", known)
    rig.write(".ssh/config", "Host far\n ProxyJump outer,pool@inner:22\n")
    pool_file(rig, "ws1", "far")
    assert "inner (jump host)" in rig["ws1"].maxrm("up", check=False).stderr
    rig["ws1"].maxrm("up", "--accept-host-keys")
    (rig.home() / ".ssh/id_ed25519").unlink()
    assert hostname_of(rig["ws1"], "far") == "far"


def test_keys_from_a_known_hosts_command_are_trusted_and_its_faults_are_named(make_rig):
    rig = make_rig("ws1", "ws2", "ws3")
    ws1 = rig["ws1"]
    rig.write(".ssh/known_hosts", "")
    rig.write(".ssh/config", 'KnownHostsCommand /bin/sh "/home/pool/look up" %H\n')
    rig.write("look up", 'grep "^$1 " ~/directory; exit 0')
    rig.write("directory", f"ws2 {rig['ws2'].public_key}\nws3 {ws1.public_key}\n")
    pool_file(rig, "ws[1-3]")
    refusal = ws1.maxrm("up", check=False).stderr
    assert "ws3: its SSH host key is not the one that your KnownHostsCommand gives" in refusal
    assert hostname_of(ws1, "ws2") == "ws2"

    rig.write("directory", f"ws2 {rig['ws2'].public_key}\n")
    assert "--accept-host-keys" in ws1.maxrm("up", check=False).stderr
    ws1.maxrm("up", "--accept-host-keys")
    assert hostname_of(ws1, "ws3") == "ws3"

    rig.write("look up", "echo the directory is offline >&2; exit 1")
    assert "fails (the directory is offline)" in ws1.maxrm("up", check=False).stderr


@pytest.mark.parametrize("shell", ["tcsh", "fish"])
def test_a_pool_is_installed_and_used_under_another_login_shell(make_rig, shell):
    rig = make_rig("ws1")
    bare = rig.add("bare", maxrm=False)
    bare.sh(f"sed -i '/^pool:/s,/bin/bash,/usr/bin/{shell},' /etc/passwd", user="root")
    pool = Pool(rig).up("--install")
    assert hostname_of(pool, "bare") == "bare"
    pool.maxrm("down")
    assert not bare.processes("maxrm")


def test_doctor_tries_the_pools_key_despite_an_agent_and_a_shared_connection(make_rig):
    rig = make_rig("ws1", "ws2")
    pool = Pool(rig).up()
    rig.write(".ssh/config", "IdentityFile ~/.ssh/id_ed25519\nControlPath /tmp/shared-%h\n")

    def verdict(set_up):
        line = f"{set_up} </dev/null >&2; maxrm doctor --json"
        findings = json.loads(pool.run("ssh-agent", "sh", "-c", line, check=False).stdout)
        return {f["verdict"] for f in findings if (f["host"], f["check"]) == ("ws2", "pool keys")}

    assert verdict("ssh-add") == {"ok"}
    assert verdict("ssh -M -o ControlPersist=600 ws2 true 2>/dev/null") == {"ok"}
    rig.write(".ssh/authorized_keys", (rig.home() / ".ssh/id_ed25519.pub").read_text())
    assert verdict("true") == {"problem"}


@pytest.mark.parametrize("dead", ["IPv4", "IPv6"])
def test_a_scheduler_is_reached_though_one_address_of_its_name_is_dead(make_rig, dead):
    rig = make_rig("ws1", "ws2")
    for host in rig:
        host.sh(f"ip address add 2001:db8::{host.number}/64 dev eth0 nodad", user="root")
    with open(rig.folder / "etc/hosts", "a") as hosts:
        hosts.write(f"2001:db8::{rig['ws1'].number} ws1\n")

    def block(version):
        rule = f"meta nfproto {version.lower()} tcp dport 7410-7420 drop"
        chain = f"chain input {{ type filter hook input priority 0; {rule}; }}"
        rules = f"flush ruleset\ntable inet wall {{\n{chain}\n}}\n"
        rig["ws1"].run("/usr/sbin/nft", "-f", "-", input=rules, user="root")

    block(dead)
    pool = Pool(rig).up()
    assert pool.maxrm("run", "--host", "ws2", "--", "hostname", on="ws2").stdout == "ws2\n"

    slave = rig["ws2"].sh("pgrep -of '[m]axrm.monitor_slave'")
    block("IPv6" if dead == "IPv4" else "IPv4")

    def links_by_the_other_version():
        version = "-4" if dead == "IPv4" else "-6"
        return f"pid={slave}," in rig["ws2"].sh(f"ss {version} -tpH state established")

    eventually(links_by_the_other_version, "the slave to change", timeout=90)
