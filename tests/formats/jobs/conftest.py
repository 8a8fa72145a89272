from pathlib import Path

import pytest
from msgspec.structs import asdict

from maxrm.client.job_files import read_job_file
from maxrm.client.jobs.submission import complete_spec
from maxrm.model.tasks import expansion


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("submit")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(path)
        patch.setenv("HOME", "/home/ann")
        patch.setenv("SHELL", "/bin/bash")
        patch.delenv("MODULESHOME", raising=False)
        yield path


@pytest.fixture(scope="module")
def read(folder):
    """Save the text or bytes as a file, and read it."""

    def read(content, *arguments, file="job", **flags):
        Path(file).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_job_file(file, arguments, **flags)

    return read


@pytest.fixture(scope="module")
def tasks():
    """What each task of a file gets when it is job 17 of ann, on ws1."""

    def tasks(file):
        found = []
        for spec in map(complete_spec, file.specs):
            for index, task in enumerate(spec.tasks or (None,)):
                who = expansion.TaskIdentity(
                    17, task, spec.lines[index] if spec.lines else None, "ann"
                )
                found.append(
                    {
                        **asdict(expansion.paths_of(spec, who)),
                        "arguments": list(expansion.command_of(spec, who)[1:]),
                        "folder": expansion.folder_of(spec, who),
                        "staging": expansion.staging_of(spec, who),
                        "env": expansion.variables_of(spec, who, "ws1"),
                    }
                )
        return found

    return tasks
