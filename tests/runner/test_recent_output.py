from maxrm.runner.streams.recent_output import MOST_BYTES, RecentOutput, SavedOutput


def replayed(recent, everything=True):
    return b"".join(data for _, data in recent.replay(everything=everything))


def test_the_modes_that_dropped_output_had_set_are_replayed_first():
    recent = RecentOutput(SavedOutput(), of_terminal=True)
    recent.add(1, b"\x1b[?1049h\x1b[?25l\x1b[?25h")
    for _ in range(100):
        recent.add(1, b"x" * 8192)
    assert replayed(recent) == b"\x1b[?1049h\x1b[?25h" + b"x" * MOST_BYTES


def test_questions_are_not_put_to_a_terminal_again_but_pipes_keep_every_byte():
    output = b"a\x1b[6nb\x1b[>cc\x1b]11;?\x07d\x1b[31m"
    for of_terminal, expected in ((True, b"abcd\x1b[31m"), (False, output)):
        recent = RecentOutput(SavedOutput(), of_terminal=of_terminal)
        recent.add(1, output)
        assert replayed(recent) == expected


def test_a_client_that_follows_a_move_gets_only_what_nobody_has_seen():
    before = RecentOutput(SavedOutput(), of_terminal=True)
    before.add(1, b"seen")
    before.unseen = 0
    after = RecentOutput(before.saved(), of_terminal=True)
    after.add(1, b" new")
    assert (replayed(after, everything=False), replayed(after)) == (b" new", b"seen new")
