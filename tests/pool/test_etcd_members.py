import ssl
from contextlib import closing

import pytest
from msgspec.structs import replace

from maxrm.pool.etcd_member import setting_to_skip_san_checks
from maxrm.pool.state.etcd_certificates import issue, new_authority
from maxrm.wire.etcd import Etcd, NoQuorum, get, put, write_tls_files
from tests.rig.etcd import EtcdCluster


def ask(cluster, name, method, *args):
    with closing(cluster.client(name, alone=True)) as etcd:
        return getattr(etcd, method)(*args, patience_s=60)


def members(cluster, name):
    listing = ask(cluster, name, "call", "cluster/member/list", {})["members"]
    return {member["name"]: member["ID"] for member in listing}


def kept(cluster, name):
    return [pair.value for pair in ask(cluster, name, "read", get("kept"))[0]] == [b"yes"]


@pytest.fixture(scope="module")
def cluster(make_module_rig):
    """Grown from the one member of a pool of two hosts."""
    rig = make_module_rig("a", "b", "c", "d", "desk")
    with rig["desk"].network():
        cluster = EtcdCluster(rig).arrange("a", "b").wait()
        assert list(members(cluster, "b")) == ["b"]
        ask(cluster, "b", "transact", [], [put("kept", b"yes")])
        yield cluster.arrange("a", "b", "c").wait()


def test_a_third_host_makes_three_members_with_the_old_data(cluster):
    assert set(members(cluster, "a")) == {"a", "b", "c"}
    assert kept(cluster, "a") and kept(cluster, "c")


@pytest.mark.parametrize("port", [7412, 7413])
def test_only_the_pools_certificates_get_in(cluster, tmp_path, port):
    stranger = replace(cluster.plan.shared, certificate=issue(new_authority(), "192.0.2.15"))
    foreign = write_tls_files(stranger, str(tmp_path)).context()
    none = ssl.create_default_context(cadata=stranger.authority)
    for tls in (foreign, none):
        etcd = Etcd(lambda: [f"https://{cluster.rig['a'].ip}:{port}"], tls)
        with pytest.raises(NoQuorum, match=r"(?i)alert|EOF|reset|pipe|closed"):
            etcd.read(get("kept"), patience_s=0)


def test_a_member_that_lost_its_disk_joins_under_a_new_id(cluster):
    before = members(cluster, "a")
    cluster.kill("b", lose_disk=True)
    cluster.start("b")
    after = members(cluster.wait(), "b")
    assert after["b"] != before["b"] and after | {"b": 0} == before | {"b": 0}
    assert kept(cluster, "b")


def test_a_member_is_replaced_when_its_host_leaves_the_pool_and_may_return(cluster):
    assert set(members(cluster.arrange("a", "b", "d").wait(), "d")) == {"a", "b", "d"}
    assert set(members(cluster.arrange("a", "b", "c").wait(), "c")) == {"a", "b", "c"}
    assert kept(cluster, "c")


@pytest.mark.parametrize(
    ("release", "prefix"),
    [("3.4.23", "EXPERIMENTAL_"), ("3.5.16", "EXPERIMENTAL_"), ("3.6.4", ""), ("3.10.0", "")],
)
def test_each_release_gets_its_own_name_for_the_setting_that_skips_san_checks(release, prefix):
    name = setting_to_skip_san_checks(f"etcd Version: {release}\nGo Version: go1.19.8\n")
    assert name == f"ETCD_{prefix}PEER_SKIP_CLIENT_SAN_VERIFICATION"
