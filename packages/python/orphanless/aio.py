"""The same interface for asyncio. Cancelling `spawn`, `run` or an `async with` block stops the tree."""

from __future__ import annotations

import asyncio
import contextlib
import io
import sys
import threading
from collections.abc import Callable, Coroutine, Generator, Sequence
from typing import TYPE_CHECKING, Any

from ._channel import Channel
from ._launch import STREAMS, Launch, wrap
from ._options import Path, RunOptions, StreamOptions
from ._pipes import Pipes
from ._report import CompletedProcess, Ready, Report
from ._state import BaseChild
from ._sync import capturing

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

__all__ = ["Child", "run", "spawn", "wrap"]


class Child(BaseChild):
    """A running program with all that it has started. Leaving its `async with` block closes it."""

    def __init__(
        self, launch: Launch, channel: Channel, guard: asyncio.SubprocessTransport, pipes: Pipes
    ) -> None:
        super().__init__(launch, channel)
        self.stdin: asyncio.StreamWriter | None = pipes.stdin
        self._guard = guard
        self._pipes = pipes
        self._changed = asyncio.Event()
        self._loop = asyncio.get_running_loop()
        # By callbacks, since a task would be cancelled at the loop's end, before the tree is stopped.
        if sys.platform == "win32":
            threading.Thread(target=self._listen, daemon=True).start()
        else:
            self._loop.add_reader(channel.fileno(), lambda: self._hear(channel.receive(0)))

    @property
    def stdout(self) -> asyncio.StreamReader | None:
        """Its stdout, if that is piped."""
        return self._pipes.take(1)

    @property
    def stderr(self) -> asyncio.StreamReader | None:
        """Its stderr, if that is piped."""
        return self._pipes.take(2)

    @property
    def returncode(self) -> int | None:
        """The program's exit status as `subprocess` has it, once the run has ended."""
        return self._state.returncode(
            self._guard.get_returncode() if self._state.has_ended else None
        )

    async def wait_ready(self) -> Ready:
        """Waits until the readiness options hold. Raises NotReadyError if the run ends first."""
        self._pipes.read_ahead()
        await self._until(lambda: self._state.ready is not None)
        if self._state.ready is None:
            raise self._state.why_not_ready(await self.wait())
        return self._state.ready

    async def wait(self) -> Report:
        """Waits until the whole tree has ended. Cancelling the wait stops nothing."""
        self._pipes.read_ahead()
        await self._until(lambda: False)
        await self._pipes.exited.wait()
        # Bounded, since a spared process may keep a pipe open.
        limit = self._loop.call_later(1, self._pipes.closed.set)
        try:
            await self._pipes.closed.wait()
        finally:
            limit.cancel()
        return self._state.report(self._guard.get_returncode())

    def close(self) -> Coroutine[Any, Any, Report]:
        """Stops the tree politely: a session from the end of its input, others from the stop signal."""
        return self._stop("close")

    def terminate(self) -> Coroutine[Any, Any, Report]:
        """Stops the tree from the stop signal, also if it is a session."""
        return self._stop("terminate")

    def kill(self) -> Coroutine[Any, Any, Report]:
        """Kills the whole tree at once."""
        return self._stop("kill")

    async def stderr_tail(self) -> str:
        """The last 8 KiB of its stderr, where that is kept."""
        heard = self._state.tails_heard
        self._channel.send(request="stderr-tail")
        await self._until(lambda: self._state.tails_heard > heard)
        return self._state.tail

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def _stop(self, request: str) -> Coroutine[Any, Any, Report]:
        """The request is sent at the call, so that it holds even if the wait is cancelled."""
        self._channel.send(request=request)
        return self.wait()

    def _listen(self) -> None:
        # A loop that has been closed wants no more.
        with contextlib.suppress(RuntimeError):
            while data := self._channel.receive(None):
                self._loop.call_soon_threadsafe(self._hear, data)
            self._loop.call_soon_threadsafe(self._hear, b"")

    def _hear(self, data: bytes | None) -> None:
        if data is not None:
            self._state.feed(data)
            self._changed.set()
        if self._state.has_ended:
            if sys.platform != "win32":
                self._loop.remove_reader(self._channel.fileno())
            self._channel.close()
            self._pipes.finish()

    async def _until(self, holds: Callable[[], bool]) -> None:
        while not (holds() or self._state.has_ended):
            self._changed.clear()
            await self._changed.wait()


async def _start(launch: Launch) -> Child:
    loop, channel = asyncio.get_running_loop(), Channel()
    try:
        keywords = {**dict.fromkeys(STREAMS), **launch.keywords(channel)}
        guard, pipes = await loop.subprocess_exec(
            lambda: Pipes(loop), *launch.command(channel), **keywords
        )
    except BaseException:
        channel.close()
        raise
    finally:
        channel.close_theirs()
    child = Child(launch, channel, guard, pipes)
    try:
        await child._until(lambda: child.pid != 0)
    except BaseException:
        await child.terminate()
        raise
    if not child.pid:
        raise child._state.why_not_started(await child.wait())
    return child


class _Starting(Coroutine[Any, Any, Child]):
    """A coroutine that can also be entered, with `async with`."""

    def __init__(self, start: Coroutine[Any, Any, Child]) -> None:
        self._start = start

    def __await__(self) -> Generator[Any, None, Child]:
        return self._start.__await__()

    def send(self, value: Any) -> Any:
        return self._start.send(value)

    def throw(self, *error: Any) -> Any:
        return self._start.throw(*error)

    def close(self) -> None:
        self._start.close()

    async def __aenter__(self) -> Child:
        self._child = await self._start
        return self._child

    async def __aexit__(self, *_: object) -> None:
        await self._child.close()


def spawn(args: Sequence[Path], **options: Unpack[StreamOptions]) -> _Starting:
    """Starts a program that ends, with all that it started, when this process does.

    Use it with `await` or with `async with`.
    """
    launch = Launch(args, options, STREAMS)
    launch.keep_tail()
    return _Starting(_start(launch))


async def run(args: Sequence[Path], **options: Unpack[RunOptions]) -> CompletedProcess:
    """Runs a program to the end of its whole tree, and captures both outputs."""
    rest, data = capturing(options), options.get("input")
    text, encoding, errors = (rest.pop(name, None) for name in ("text", "encoding", "errors"))

    def as_text(raw: bytes = b"") -> io.TextIOWrapper[io.BytesIO]:
        return io.TextIOWrapper(io.BytesIO(raw), encoding, errors)

    async def collect(stream: asyncio.StreamReader | None) -> bytes | None:
        return await stream.read() if stream else None

    if isinstance(data, str):
        data = data.encode(as_text().encoding, errors or "strict")
    child = await _start(Launch(args, rest, STREAMS))
    try:
        if child.stdin:
            child.stdin.write(data or b"")
            child.stdin.close()
        captured = await asyncio.gather(collect(child.stdout), collect(child.stderr))
        report = await child.wait()
    except BaseException:
        child._pipes.finish()
        await child.terminate()
        raise
    stdout, stderr = (
        as_text(raw).read() if raw is not None and (text or encoding or errors) else raw
        for raw in captured
    )
    done = CompletedProcess(args, child.returncode or 0, stdout, stderr, report)
    if options.get("check"):
        done.check_returncode()
    return done
