def test_a_restore_is_audited_and_takes_back_no_earlier_act(embedded):
    embedded.maxrm("run", "--", "true")
    (host,) = embedded.json("hosts")
    embedded.maxrm("admin", "backup", "saved")
    embedded.maxrm("admin", "drain", host["name"])
    embedded.maxrm("admin", "restore", "saved")
    acts = [act["action"] for act in embedded.json("admin", "audit")]
    assert acts == ["up", "backup", "drain", "restore"]
    assert embedded.json("usage")["total"]["jobs"] == 1
    listed = embedded.maxrm("admin", "ps", host["name"]).stdout
    assert "maxrm.scheduler" in listed
    assert embedded.maxrm("admin", "statistics").stdout.splitlines()[-1].startswith("total")
