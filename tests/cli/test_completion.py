"""Tab completion, typed into real interactive shells."""

import os
import select
import shutil

import pytest

from tests.rig import eventually

SHELLS = {
    "bash": (["bash", "--norc", "-i"], 'eval "$(maxrm completion bash)"'),
    "zsh": (["zsh", "-f", "-i"], 'autoload compinit; compinit -uD; eval "$(maxrm completion zsh)"'),
    "fish": (["fish", "--no-config", "-i"], "maxrm completion fish | source"),
}


@pytest.fixture(scope="module")
def held_job(module_embedded):
    (module_embedded.folder / "analysis.sbatch").touch()
    return module_embedded.submit("--hold", "--array", "1-2", "--", "true")


@pytest.mark.parametrize("shell", SHELLS)
def test_a_shell_completes_verbs_flags_files_and_job_ids(module_embedded, held_job, require, shell):
    require(shutil.which(shell), f"{shell} is not installed")
    start, set_up = SHELLS[shell]
    ours, theirs = os.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    process = module_embedded.spawn("setsid", "-c", *start, env={"TERM": "vt100"}, **streams)
    os.close(theirs)
    screen = bytearray()

    def enter(keys, expected):
        def shown():
            while select.select([ours], [], [], 0)[0]:
                screen.extend(os.read(ours, 65536))
            assert expected.encode() in screen, screen[-500:]
            return True

        os.write(ours, keys.encode())
        eventually(shown)

    try:
        enter(f"{set_up}; printf '<%s>' ready\n", "<ready>")
        for typed, completed in [
            ("maxrm subm\t--each-l\t", "<maxrm><submit><--each-line>"),
            ("maxrm submit analy\t", "<maxrm><submit><analysis.sbatch>"),
            (f"maxrm release {held_job}\tend", f"<maxrm><release><{held_job}><end>"),
        ]:
            # Ctrl-A, to have the completed line printed instead of run.
            enter(f"{typed}\x01printf '<%s>' \n", completed)
    finally:
        process.kill()
        process.wait()
        os.close(ours)


def test_completing_a_job_id_starts_no_pool(embedded):
    asked = {"_MAXRM_COMPLETE": "bash_complete", "COMP_WORDS": "maxrm show ", "COMP_CWORD": "2"}
    assert embedded.maxrm(env=asked).stdout == "plain,last\n"
    assert embedded.processes() == []
