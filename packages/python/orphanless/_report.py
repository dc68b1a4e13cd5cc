"""What is known of a run, and the errors that carry it."""

from __future__ import annotations

import errno
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple


class Ready(NamedTuple):
    """How a program has shown that it is ready."""

    line: str | None = None
    url: str | None = None
    port: int | None = None


class Leftovers(NamedTuple):
    """The processes that outlived the root and were stopped."""

    count: int  # type: ignore[assignment]
    names: list[str]


class Survivor(NamedTuple):
    """A process that was still alive at the end."""

    pid: int
    name: str
    why: str


class Spared(NamedTuple):
    """A process that was left running on request."""

    pid: int
    name: str


@dataclass(frozen=True)
class Report:
    """How a run ended: the fields of the report's `finished` event."""

    cause: str
    """Such as "provider-exited", "close" or "timeout"."""
    root: str
    """What was seen of the program itself: "exited", "live", "unverifiable" or "never-started"."""
    tree: str | None
    """The same of the whole tree, or None where nothing looked."""
    code: int | None = None
    signal: str | None = None
    """Such as "SIGTERM"."""
    forced: bool = False
    """Whether SIGKILL was needed."""
    leftovers: Leftovers = field(default_factory=lambda: Leftovers(0, []))
    survivors: list[Survivor] = field(default_factory=list)
    spared: list[Spared] = field(default_factory=list)
    dropped_bytes: int = 0
    error: str | None = None
    errno: str | None = None
    """After a failed spawn, such as "ENOENT"."""
    error_kind: str | None = None
    """After a failed spawn, such as "program-not-found" or "cwd-not-found"."""


def read_report(event: Mapping[str, Any]) -> Report:
    known = {each.name: event[each.name] for each in fields(Report) if each.name in event}
    known["leftovers"] = Leftovers(event["leftovers"]["count"], event["leftovers"]["names"])
    known["survivors"] = [Survivor(it["pid"], it["name"], it["why"]) for it in event["survivors"]]
    known["spared"] = [Spared(it["pid"], it["name"]) for it in event["spared"]]
    return Report(**known)


class CompletedProcess(subprocess.CompletedProcess[Any]):
    """The standard library's, with the report."""

    def __init__(
        self, args: Sequence[Any], returncode: int, stdout: Any, stderr: Any, report: Report
    ) -> None:
        super().__init__(args, returncode, stdout, stderr)
        self.report = report

    def check_returncode(self) -> None:
        """Also raises for a program that was stopped at a limit and then exited with 0."""
        super().check_returncode()
        if self.report.cause in ("timeout", "idle-timeout", "output-limit", "not-ready"):
            raise subprocess.CalledProcessError(124, self.args, self.stdout, self.stderr)


class Error(subprocess.SubprocessError):
    """A program was not started, for a reason that is not the system's, such as a key that is held."""

    def __init__(self, message: str, report: Report) -> None:
        super().__init__(message, report)
        self.report = report

    def __str__(self) -> str:
        return str(self.args[0])


class NotReadyError(Error):
    """The run ended before the program was ready."""

    stderr_tail = ""


def not_started(report: Report, program: object, cwd: object) -> Exception:
    number = getattr(errno, report.errno or "", None)
    if number is None:
        return Error(report.error or report.cause, report)
    is_folder = (report.error_kind or "").startswith("cwd")
    # The number chooses the subclass, such as FileNotFoundError.
    error = OSError(number, report.error, cwd if is_folder else program)
    error.__dict__["report"] = report
    return error


def not_ready(report: Report, tail: str) -> NotReadyError:
    status = report.signal or f"exit code {report.code}"
    words = tail.strip() and f"; its stderr ended with:\n{tail.rstrip()}"
    error = NotReadyError(
        f"the program ended before it was ready ({report.cause}, {status}){words}", report
    )
    error.stderr_tail = tail
    return error
