"""The interface that blocks."""

from __future__ import annotations

import contextlib
import os
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import IO, TYPE_CHECKING, Any

from ._channel import Channel
from ._launch import STREAMS, Launch
from ._options import Path, RunOptions, SpawnOptions
from ._output import Output
from ._report import CompletedProcess, Ready, Report
from ._state import BaseChild

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

_CODING = ("text", "encoding", "errors")


class Child(BaseChild):
    """A running program with all that it has started. Leaving its `with` block closes it.

    Its methods can be called from several threads at once.
    """

    def __init__(self, launch: Launch) -> None:
        channel = Channel()
        super().__init__(launch, channel)
        try:
            self._guard = subprocess.Popen(launch.command(channel), **launch.keywords(channel))
        except BaseException:
            channel.close()
            raise
        finally:
            channel.close_theirs()
        self.stdin: IO[Any] | None = self._guard.stdin
        self._outputs = Output(self._guard.stdout), Output(self._guard.stderr)
        self._changed = threading.Condition()
        self._is_being_read = False
        self._spawned_by = os.getpid()
        with self._stopped_on_error():
            self._until(lambda: self.pid != 0)
            if not self.pid:
                raise self._state.why_not_started(self.wait())

    @property
    def stdout(self) -> IO[Any] | None:
        """Its stdout, if that is piped."""
        return self._outputs[0].take()

    @property
    def stderr(self) -> IO[Any] | None:
        """Its stderr, if that is piped."""
        return self._outputs[1].take()

    @property
    def returncode(self) -> int | None:
        """The program's exit status as `subprocess` has it, once the run has been seen to end."""
        return self._state.returncode(self._guard.returncode)

    def wait_ready(self, timeout: float | None = None) -> Ready:
        """Waits until the readiness options hold. Raises NotReadyError if the run ends first, and
        `subprocess.TimeoutExpired`, which stops nothing, after `timeout`."""
        self._read_ahead()
        self._until(lambda: self._state.ready is not None, timeout)
        if self._state.ready is None:
            raise self._state.why_not_ready(self.wait())
        return self._state.ready

    def wait(self, timeout: float | None = None) -> Report:
        """Waits until the whole tree has ended. `subprocess.TimeoutExpired` stops nothing."""
        if timeout != 0:
            self._read_ahead()
        self._until(lambda: False, timeout)
        status = self._guard.wait()
        for output in self._outputs:
            output.settle()
        return self._state.report(status)

    def poll(self) -> Report | None:
        """The report, if the whole tree has ended."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            return self.wait(0)
        return None

    def close(self) -> Report:
        """Stops the tree politely, and waits: a session from the end of its input, others from the
        stop signal."""
        return self._stop("close")

    def terminate(self) -> Report:
        """Stops the tree from the stop signal, also if it is a session, and waits."""
        return self._stop("terminate")

    def kill(self) -> Report:
        """Kills the whole tree at once, and waits."""
        return self._stop("kill")

    def stderr_tail(self) -> str:
        """The last 8 KiB of its stderr, where that is kept."""
        heard = self._state.tails_heard
        self._channel.send(request="stderr-tail")
        self._until(lambda: self._state.tails_heard > heard)
        return self._state.tail

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        # A fork that leaves the block has only a copy of this value.
        if self._spawned_by == os.getpid():
            self._flush_input()
            self._release("close")

    def _flush_input(self) -> None:
        """As far as the pipe has room: a program that does not read must not hold up its close."""
        # Before Python 3.12, Windows has no `set_blocking`.
        if self.stdin and hasattr(os, "set_blocking"):
            with contextlib.suppress(OSError, ValueError):
                os.set_blocking(self.stdin.fileno(), False)
                self.stdin.flush()

    def _stop(self, request: str) -> Report:
        self._channel.send(request=request)
        return self.wait()

    def _release(self, request: str) -> None:
        try:
            self._stop(request)
        finally:
            for output in self._outputs:
                output.close()
            if self.stdin:
                with contextlib.suppress(OSError):
                    self.stdin.close()

    @contextlib.contextmanager
    def _stopped_on_error(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self._release("terminate")
            raise

    def _read_ahead(self) -> None:
        for output in self._outputs:
            output.read_ahead()

    def _until(self, holds: Callable[[], bool], timeout: float | None = None) -> None:
        """Or until the channel ends. One thread reads at a time, and wakes those that wait too."""
        began = time.monotonic()
        with self._changed:
            while not (holds() or self._state.has_ended):
                left = (
                    None
                    if timeout is None
                    else max(0, min(timeout - (time.monotonic() - began), threading.TIMEOUT_MAX))
                )
                has_news = self._changed.wait(left) if self._is_being_read else self._read(left)
                if not has_news and left == 0:
                    raise subprocess.TimeoutExpired(self.args, timeout or 0)

    def _read(self, timeout: float | None) -> bool:
        self._is_being_read = True
        self._changed.release()
        try:
            data = self._channel.receive(timeout)
        finally:
            self._changed.acquire()
            self._is_being_read = False
            self._changed.notify_all()
        if data is not None:
            self._state.feed(data)
        if self._state.has_ended:
            self._channel.close()
        return data is not None


def spawn(args: Sequence[Path], **options: Unpack[SpawnOptions]) -> Child:
    """Starts a program that ends, with all that it started, when this process does.

    A program that cannot be started raises what `subprocess` would, such as FileNotFoundError.
    """
    launch = Launch(args, options, (*STREAMS, *_CODING, "bufsize"))
    launch.keep_tail()
    return Child(launch)


def capturing(options: RunOptions) -> dict[str, Any]:
    """The options of a run, less `input` and `check`, with the streams that it needs."""
    streams: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    if options.get("input") is not None:
        if options.get("stdin") is not None:
            raise ValueError("bad option 'input': it cannot be used with 'stdin'")
        options = {**options, "stdin": subprocess.PIPE}
    return {
        **streams,
        **{name: it for name, it in options.items() if name not in ("input", "check")},
    }


def run(args: Sequence[Path], **options: Unpack[RunOptions]) -> CompletedProcess:
    """Runs a program to the end of its whole tree, and captures both outputs.

    A timeout raises nothing, unless `check` is set: `report.cause` tells of it.
    """
    child = Child(Launch(args, capturing(options), (*STREAMS, *_CODING)))
    with child._stopped_on_error():
        for output in child._outputs:
            output.take()
        stdout, stderr = child._guard.communicate(options.get("input"))
        report = child.wait()
    done = CompletedProcess(args, child.returncode or 0, stdout, stderr, report)
    if options.get("check"):
        done.check_returncode()
    return done
