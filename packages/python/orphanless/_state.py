"""What has been heard of a run, and the part of a child that is the same with and without asyncio."""

from __future__ import annotations

import json
import signal
import sys

from ._channel import Channel
from ._launch import Launch
from ._report import Error, Ready, Report, not_ready, not_started, read_report


class RunState:
    def __init__(self, launch: Launch) -> None:
        self.pid = 0
        self.id = ""
        self.ready = None if launch.awaits_readiness else Ready()
        self.tail = ""
        self.tails_heard = 0
        self.has_ended = False
        self._launch = launch
        self._report: Report | None = None
        self._refusal: ValueError | None = None
        self._unfinished = b""

    def feed(self, data: bytes) -> None:
        """No bytes are the end of the channel."""
        self.has_ended = not data
        *lines, self._unfinished = (self._unfinished + data).split(b"\n")
        for line in lines:
            try:
                event = json.loads(line)
            except ValueError:
                # Its writer was killed in the middle of it.
                continue
            if event["event"] == "started":
                self.pid, self.id = event["root_pid"], event["id"]
            elif event["event"] == "ready":
                self.ready = Ready(event["line"], event["url"], event["port"])
            elif event["event"] == "stderr-tail":
                self.tail, self.tails_heard = event["text"] or "", self.tails_heard + 1
            elif event["event"] == "refused":
                option = f"bad option {event['option']!r}: " if event["option"] else ""
                self._refusal = ValueError(option + event["error"])
            elif event["event"] == "finished":
                self._report = self._report or read_report(event)

    def report(self, status: int | None) -> Report:
        """Once the channel has ended. `status` is the binary's."""
        error = f"orphanless ended without a report (status {status})"
        return self._report or Report(
            "supervisor-lost", "unverifiable", "unverifiable", error=error
        )

    def returncode(self, status: int | None) -> int | None:
        """The root's, as `subprocess` spells it; or where that was not seen, the binary's."""
        report = self._report
        if status is None or report is None:
            return status
        if report.signal is not None:
            name = report.signal
            return -(signal.Signals[name] if name in signal.Signals.__members__ else int(name[3:]))
        return status if report.code is None else report.code

    def why_not_started(self, report: Report) -> Exception:
        return self._refusal or not_started(report, self._launch.words[0], self._launch.cwd)

    def why_not_ready(self, report: Report) -> Error:
        return not_ready(report, self.tail)


class BaseChild:
    def __init__(self, launch: Launch, channel: Channel) -> None:
        self.args = launch.args
        self._state = RunState(launch)
        self._channel = channel

    @property
    def pid(self) -> int:
        """The process id of the program itself."""
        return self._state.pid

    @property
    def id(self) -> str:
        """The id of the run, as `orphanless list` shows it."""
        return self._state.id

    @property
    def port(self) -> int | None:
        """The port that `wait_ready` has found."""
        return (self._state.ready or Ready()).port

    @property
    def url(self) -> str | None:
        """The URL that `wait_ready` has found."""
        return (self._state.ready or Ready()).url

    def send_signal(self, number: int) -> None:
        """Sends a signal to the program itself, if it still runs. Not on Windows."""
        if sys.platform == "win32" or number not in signal.valid_signals():
            raise ValueError(
                f"this system cannot send signal {number}; use close, terminate or kill"
            )
        self._channel.send(request="signal", signal=str(int(number)))
