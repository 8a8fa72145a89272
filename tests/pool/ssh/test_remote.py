import shlex
import subprocess

import pytest

from maxrm.pool.ssh.remote import login_shell_command

TEXT = "#!/bin/sh\n!! 'a' \"b\" \\\\ \\' \\n 100%s $HOME `x` {1,2} ~ é\t\\0411"


@pytest.mark.parametrize("shell", ["sh", "bash", "zsh", "tcsh", "fish"])
def test_a_script_arrives_unchanged_through_every_login_shell(shell, tmp_path):
    command = login_shell_command(f"cat; printf %s {shlex.quote(TEXT)}\nexit 7")
    env = {"HOME": tmp_path, "PATH": "/usr/bin:/bin", "LANG": "C.UTF-8"}
    done = subprocess.run([shell, "-c", command], input=b"in ", capture_output=True, env=env)
    assert (done.returncode, done.stdout.decode()) == (7, f"in {TEXT}")
