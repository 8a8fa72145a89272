"""The step of `maxrm up --install` that brings CRIU to the hosts that lack a working one."""

from collections.abc import Callable, Iterable
from typing import Any

from maxrm import __version__
from maxrm.pool.agent_protocol import AgentRequest, CriuTrial, InstallCriu, PackCriu, TryCriu
from maxrm.pool.deploy.reports import ReportBuilder
from maxrm.pool.deploy.survey import HostSurvey


class CriuInstaller:
    """No failure here stops `up`, since a host without CRIU still runs jobs."""

    def __init__(
        self, survey: HostSurvey, notes: ReportBuilder, progress: Callable[[str], None]
    ) -> None:
        self._survey, self._notes, self._progress = survey, notes, progress

    def install(self) -> None:
        probed = self._survey.probed
        hosts = [h for h in self._survey.hosts if h in probed and probed[h].version == __version__]
        trials: dict[str, CriuTrial] = self._ask(hosts, TryCriu(), CriuTrial)
        for arch in sorted({trial.arch for trial in trials.values() if trial.needs_criu}):
            alike = {host: trial for host, trial in trials.items() if trial.arch == arch}
            lacking = [host for host, trial in alike.items() if trial.needs_criu]
            working = [host for host, trial in alike.items() if trial.problem is None]
            if working:
                self._copy(max(working, key=lambda host: trials[host].release), lacking)
            else:
                advice = f"no {arch} host has a working CRIU to copy, so jobs cannot move from here"
                self._notes.warnings += [(h, f"{advice}; {trials[h].remedy}") for h in lacking]

    def _copy(self, source: str, targets: list[str]) -> None:
        self._progress(f"Copying CRIU from {source}")
        if files := self._ask([source], PackCriu(), dict[str, bytes]).get(source):
            one_for_each_home = {self._survey.probed[host].home: host for host in targets}
            folders = self._ask(one_for_each_home.values(), InstallCriu(files), str)
            self._notes.changes += [(h, f"CRIU from {source} in {at}") for h, at in folders.items()]
            for host, trial in self._ask(targets, TryCriu(), CriuTrial).items():
                if trial.problem:
                    self._notes.warnings.append((host, f"jobs cannot move: {trial.problem}"))

    def _ask(self, hosts: Iterable[str], request: AgentRequest, kind: Any) -> dict[str, Any]:
        routes, probed = self._survey.routes, self._survey.probed
        answers: dict[str, Any]
        answers, errors = routes.each(
            lambda h: routes.call(h, request, kind, probed[h].python), hosts
        )
        self._notes.warnings += [(host, f"CRIU was not set up: {e}") for host, e in errors.items()]
        return answers
