"""Our end of the control channel: a socket, or on Windows a pipe."""

from __future__ import annotations

import contextlib
import json
import os
import sys

# The last words have to fit, since nobody may be reading when the run ends.
_ROOM = 256 << 10
_READ = 64 << 10


def _line(request: dict[str, str]) -> bytes:
    return json.dumps({"v": 1, **request}).encode() + b"\n"


if sys.platform == "win32":
    import _winapi
    import time
    from asyncio import windows_utils

    # A wait on Windows is deaf to Ctrl-C, so it is made in pieces of this many milliseconds.
    _PIECE = 100

    class Channel:
        def __init__(self) -> None:
            ours, theirs = windows_utils.pipe(duplex=True, overlapped=(True, True), bufsize=_ROOM)
            self._ours, self._theirs = (
                windows_utils.PipeHandle(ours),
                windows_utils.PipeHandle(theirs),
            )
            self._reading: _winapi.Overlapped | None = None
            self.theirs = theirs
            os.set_handle_inheritable(theirs, True)

        def close_theirs(self) -> None:
            self._theirs.close()

        def close(self) -> None:
            self._ours.close()

        def send(self, **request: str) -> None:
            """A request fails once the run has ended, and then it has nothing left to do."""
            with contextlib.suppress(OSError, TypeError):
                writing, _ = _winapi.WriteFile(self._ours.handle, _line(request), overlapped=True)
                writing.GetOverlappedResult(True)

        def receive(self, timeout: float | None) -> bytes | None:
            """Nothing at the end, and None if the time is up."""
            deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
            try:
                if self._reading is None:
                    self._reading, _ = _winapi.ReadFile(self._ours.handle, _READ, overlapped=True)
                while _winapi.WaitForSingleObject(
                    self._reading.event,
                    int(max(0, min(_PIECE, (deadline - time.monotonic()) * 1000))),
                ):
                    if time.monotonic() >= deadline:
                        return None
                reading, self._reading = self._reading, None
                reading.GetOverlappedResult(True)
                return reading.getbuffer() or b""
            except OSError:
                return b""

else:
    import select
    import socket

    class Channel:
        def __init__(self) -> None:
            self._ours, made = socket.socketpair()
            self._ours.settimeout(None)
            with made:
                made.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _ROOM)
                self.theirs = made.detach()
            # In a process that lacks a standard stream, it would take that one's place in the child.
            low = []
            while self.theirs <= 2:
                low.append(self.theirs)
                self.theirs = os.dup(self.theirs)
            for number in low:
                os.close(number)

        def close_theirs(self) -> None:
            os.close(self.theirs)

        def close(self) -> None:
            self._ours.close()

        def fileno(self) -> int:
            return self._ours.fileno()

        def send(self, **request: str) -> None:
            """A request fails once the run has ended, and then it has nothing left to do."""
            with contextlib.suppress(OSError):
                self._ours.sendall(_line(request), getattr(socket, "MSG_NOSIGNAL", 0))

        def receive(self, timeout: float | None) -> bytes | None:
            """Nothing at the end, and None if the time is up."""
            poll = select.poll()
            poll.register(self._ours, select.POLLIN)
            if not poll.poll(None if timeout is None else min(timeout, 86400) * 1000):
                return None
            try:
                return self._ours.recv(_READ)
            except ConnectionResetError:
                return b""
