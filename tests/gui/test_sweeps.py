"""Building a sweep, and dealing with its failures."""

import pytest
from PySide6.QtWidgets import QFileDialog

from maxrm.gui.kit.controls import Field
from tests.gui.driving import cells


@pytest.fixture
def work(account, tmp_path_factory):
    """A job's folder that is not the program's own."""
    folder = account.folder / tmp_path_factory.mktemp("work").name
    (folder / "data").mkdir(parents=True)
    for name in ("a b.csv", "c.csv"):
        (folder / "data" / name).touch()
    (folder / "lines.txt").write_text("one\ntwo words\n")
    return folder


def choose_sweep(ui, steps):
    form = ui.space.submit
    for _ in range(steps):
        ui.press("Down", form.editors.sweep.kind)
    return form


@pytest.mark.parametrize(
    ("steps", "field", "typed", "command", "first", "count"),
    [
        (1, "array", "5-34", "echo {task}", ["5: echo 5", "6: echo 6", "7: echo 7"], 30),
        (
            2,
            "each-file",
            "data/*.csv",
            "wc {file}",
            ["1: wc 'data/a b.csv'", "2: wc data/c.csv"],
            2,
        ),
        (
            3,
            "each-line",
            "lines.txt",
            "echo {line} | wc",
            ["1: echo one | wc", "2: echo 'two words' | wc"],
            2,
        ),
        (4, "grid", "r=1, 2 s=x,y", "echo {r}{s}", ["1: echo 1x", "2: echo 1y", "3: echo 2x"], 4),
    ],
)
def test_a_sweep_is_previewed_counted_and_submitted(
    ui, work, steps, field, typed, command, first, count
):
    form = ui.space.submit
    form.fill({"chdir": str(work), "command": command, "more": "--hold"})
    choose_sweep(ui, steps)
    ui.type(form.editors.fields[field].editor, typed)
    ui.until(lambda: form.preview_panel.tasks.text().split("\n") == first)
    ids = []
    form.submitted.connect(ids.append)
    ui.click(f"Submit {count} tasks")
    assert ui.job_in(ui.until(lambda: ids)[0], "held").tasks == {"held": count}
    ui.link.client().cancel(ids[0])


def test_a_sweep_that_finds_nothing_says_so_beside_its_field_and_once_ends_it(ui, work):
    form = ui.space.submit
    form.fill({"chdir": str(work), "command": "true", "each-line": "absent.txt"})
    ui.until(lambda: str(work / "absent.txt") in form.editors.fields["each-line"].problem.text())
    ui.press("Home", form.editors.sweep.kind)
    assert "each-line" not in form.editors.draft()


def test_pickers_give_paths_within_the_jobs_folder(ui, work, monkeypatch):
    form, fields = ui.space.submit, ui.space.submit.editors.fields
    form.fill({"chdir": str(work), "command": "wc"})
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(work / "data"))
    monkeypatch.setattr(QFileDialog, "getOpenFileName", lambda *_: (str(work / "data/a b.csv"), ""))
    choose_sweep(ui, 2)
    ui.click("Browse…", fields["each-file"])
    ui.click("Add a file…")
    draft = form.editors.draft()
    assert (draft["each-file"], draft["command"]) == ("data/*", "wc 'data/a b.csv'")


def test_options_that_are_folded_away_stay_in_sight(ui):
    form = ui.space.submit
    form.fill({"command": "true", "retries": "2", "more": "--array 1-30"})
    assert form.editors.folded.text() == ""
    ui.click("More options")
    assert form.editors.folded.text() == "Retries: 2 · Other flags: --array 1-30"
    ui.until(lambda: form.go.text() == "Submit 30 tasks")


def test_every_field_has_help_which_the_keyboard_brings_up(ui):
    form = ui.space.submit
    assert [f.title.text() for f in form.findChildren(Field) if not f.help] == []
    ui.press("Home", form.editors.fields["memory"].editor)
    assert "such as 4G" in form.help.text()


def test_failed_tasks_are_grouped_by_cause_run_again_and_edited(ui, account):
    line = "case {x} in ant|bee) echo no {x} in row $$ >&2; exit 1;; cat) exit 3;; esac"
    id = ui.submit(line, grid="x=ant,bee,cat,dog", retries="0", time="1h")
    ui.job_in(id, "failed")
    failures = ui.go("Jobs").detail.failures
    causes = ["exit status 1: no … in row …", "exit status 3"]
    ui.until(lambda: cells(failures.causes, "Cause") == causes)
    ui.pick(failures.causes, causes[0])
    ui.until(lambda: cells(failures.tasks, "Values") == ["x=ant", "x=bee"])
    assert cells(failures.tasks, "Last line")[1].startswith("no bee in row ")
    ui.click("Run 2 tasks again")
    again = ui.job_in(str(int(id) + 1), "failed")
    assert [task["values"]["x"] for task in account.json("jobs", again.id)] == ["ant", "bee"]

    ui.click("Edit and resubmit 2 tasks…")
    form = ui.space.submit
    ui.until(form.isVisible)
    assert form.editors.draft()["time"] == "1h"
    ui.type(form.editors.command, "touch mended-{x}")
    ui.click("Submit 2 tasks")
    ui.job_in(str(int(id) + 2), "completed")
    assert sorted(p.name for p in account.folder.glob("mended-*")) == ["mended-ant", "mended-bee"]


def test_a_script_is_resubmitted_as_it_is_now(ui, account):
    script = account.folder / "mend.sh"
    script.write_text("#!/bin/sh\n#SBATCH -o mend.log\nexit 1\n")
    id = account.submit("mend.sh", "word")
    view = ui.go("Jobs")
    ui.job_in(id, "failed")
    ui.pick(view.table, id)
    script.write_text("#!/bin/sh\n#SBATCH -o mend.log\necho $1\n")
    ui.press("Ctrl+E", view.table)
    ui.until(ui.space.submit.isVisible)
    ui.click("Submit")
    ui.job_in(str(int(id) + 1), "completed")
    assert (account.folder / "mend.log").read_text() == "word\n"
