from importlib import import_module
from inspect import isgeneratorfunction

import pytest

from benchmarks.__main__ import ON_REQUEST, USUAL
from benchmarks.figures import Figure, Target, growth, table


def cells(*figures):
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in table(figures).split("\n")]


def test_the_median_is_judged_against_each_target():
    rate = Figure("rate", [9000, 300, 1], "/s", [Target(300, True, "a"), Target(301, True, "b")])
    assert cells(rate, Figure("wait", [2.5], "s", [Target(2)]))[2:] == [
        ["rate", "300 /s", "1 to 9,000", "3", ">= 300 (a)", "met"],
        ["", "", "", "", ">= 301 (b)", "MISSED"],
        ["wait", "2.5 s", "", "1", "<= 2", "MISSED"],
    ]


def test_an_absent_rival_is_shown_and_no_target_that_rests_on_it_is_met():
    rival = Figure("rival", (), "ms", absent="install it")
    ours = Figure("ours", [1], "ms", [Target(rival.times(2), basis="2 x rival")])
    assert cells(rival, ours)[2:] == [
        ["rival", "absent", "install it", "", "", ""],
        ["ours", "1 ms", "", "1", "<= ? (2 x rival)", "not judged"],
    ]


def test_growth_over_twelvefold_is_missed():
    grown = growth("jobs", Figure("", [2], "s"), Figure("", [25], "s"))
    assert cells(grown)[2] == ["Ten times the jobs", "12.5 x", "", "1", "<= 12", "MISSED"]


@pytest.mark.parametrize("name", [*USUAL, *ON_REQUEST])
def test_every_measure_can_be_loaded(name):
    if name == "gui":
        pytest.importorskip("PySide6")
    assert isgeneratorfunction(import_module(f"benchmarks.{name}").measure)
