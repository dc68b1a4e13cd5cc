"""The binary's process and its three pipes, in an event loop."""

from __future__ import annotations

import asyncio
from asyncio.subprocess import SubprocessStreamProtocol
from typing import cast

from ._output import Backlog

_LIMIT = 64 << 10


class Pipes(SubprocessStreamProtocol):
    """An output that is read ahead goes to a backlog, until it is taken or ends."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        super().__init__(_LIMIT, loop)
        self.exited = asyncio.Event()
        self.closed = asyncio.Event()
        self._taken: set[int] = set()
        self._backlogs: dict[int, Backlog] = {}

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        process = cast(asyncio.SubprocessTransport, transport)
        self._pipes = {number: process.get_pipe_transport(number) for number in (0, 1, 2)}

    def take(self, number: int) -> asyncio.StreamReader | None:
        self._taken.add(number)
        self._deliver(number)
        return self.stdout if number == 1 else self.stderr

    def read_ahead(self) -> None:
        for number in {1, 2} - self._taken:
            self._hold(number)

    def pipe_data_received(self, fd: int, data: bytes | str) -> None:
        if fd in self._backlogs and isinstance(data, bytes):
            self._backlogs[fd].add(data)
        else:
            super().pipe_data_received(fd, data)

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        self._deliver(fd)
        self._pipes[fd] = None
        super().pipe_connection_lost(fd, exc)

    def process_exited(self) -> None:
        super().process_exited()
        self.exited.set()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self.closed.set()

    def finish(self) -> None:
        """After the run: takes what is left in the pipes, so that they close even if nobody reads."""
        if stdin := self._pipes[0]:
            stdin.close()
        self._hold(1)
        self._hold(2)

    def _hold(self, number: int) -> None:
        if resume := getattr(self._pipes[number], "resume_reading", None):
            self._backlogs.setdefault(number, Backlog())
            resume()

    def _deliver(self, number: int) -> None:
        if backlog := self._backlogs.pop(number, None):
            super().pipe_data_received(number, backlog.take())
