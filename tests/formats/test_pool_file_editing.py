import pytest

from maxrm.formats.pool_file_editing import PoolFileText
from maxrm.model.errors import InvalidInput

FILE = """<?xml version="1.0"?>
<!-- ask Bo before you touch <host hostname="big"/> -->
<Pool name='lab'>
    <SUN Hostname="ws[01-04]"   tags='old'/>  <!-- room 1 -->
    <room2>
        <host hostname="big"
              owner="a>b" ></host>
    </room2>
</Pool>
"""


@pytest.fixture(params=["\n", "\r\n"])
def edited(request):
    def edit(change):
        file = PoolFileText(FILE.replace("\n", request.param))
        change(file)
        assert "\n" not in file.text.replace(request.param, "")
        return file.text.replace(request.param, "\n")

    return edit


def test_a_host_within_a_range_is_changed_in_its_place(edited):
    text = edited(lambda file: file.change_hosts(["ws02"], {"tags": "", "owner": 'o"&'}))
    assert text == FILE.replace(
        """"ws[01-04]"   tags='old'/>""",
        """"ws01"   tags='old'/>
    <SUN Hostname="ws02" owner='o"&amp;'/>
    <SUN Hostname="ws[03-04]"   tags='old'/>""",
    )


def test_removed_hosts_leave_their_comments_and_no_empty_line(edited):
    text = edited(lambda file: file.change_hosts(["ws02", "big"], None))
    kept = FILE[: FILE.index("        <host")] + "    </room2>\n</Pool>\n"
    assert text == kept.replace("ws[01-04]", "ws[01,03-04]")


def test_hosts_and_rules_are_added_at_the_end(edited):
    def change(file):
        file.add_hosts(["n1", "n2"], {"dedicated": "yes"})
        file.set_owner_rules({"idle": "5m", "grace": "1m"})
        file.set_owner_rules({"idle": "20m", "grace": ""})

    added = """    <host hostname="n[1-2]" dedicated="yes"/>\n    <owner idle="20m"/>\n</Pool>"""
    assert edited(change) == FILE.replace("</Pool>", added)


def test_a_host_is_not_added_twice():
    with pytest.raises(InvalidInput, match="has a host BIG already"):
        PoolFileText(FILE).add_hosts(["BIG"], {})
