"""Piped outputs. A program that fills one is held up until it is read, so once its owner waits for
the program without having taken the output, that is read ahead into memory."""

from __future__ import annotations

import contextlib
import io
import os
import threading
from collections import deque
from typing import IO, Any

# How much is kept of an output that nobody has taken.
_KEPT = 16 << 20
_READ = 64 << 10


class Backlog:
    def __init__(self) -> None:
        self._chunks: deque[bytes] = deque()
        self._size = 0

    def add(self, chunk: bytes) -> None:
        self._chunks.append(chunk)
        self._size += len(chunk)
        while self._size > _KEPT:
            self._size -= len(self._chunks.popleft())

    def take(self) -> bytes:
        chunks, self._chunks, self._size = self._chunks, deque(), 0
        return b"".join(chunks)


class Output:
    def __init__(self, source: IO[Any] | None) -> None:
        self._source = source
        self._taken: IO[Any] | None = None
        self._reader: threading.Thread | None = None
        self._backlog = Backlog()
        self._changed = threading.Condition()
        self._is_wanted = False
        self._has_room = True
        self._has_ended = False

    def take(self) -> IO[Any] | None:
        with self._changed:
            if self._taken is None:
                self._taken = self._replay() if self._reader else self._source
            return self._taken

    def read_ahead(self) -> None:
        with self._changed:
            if self._source and not self._taken and not self._reader:
                self._reader = threading.Thread(target=self._read, args=[self._source], daemon=True)
                self._reader.start()

    def settle(self) -> None:
        """After the run: lets the reader close the pipe. A spared process may keep it open."""
        if self._reader and not self._taken:
            self._reader.join(1)

    def close(self) -> None:
        if stream := self._taken or (None if self._reader else self._source):
            stream.close()

    def _read(self, source: IO[Any]) -> None:
        with source, contextlib.suppress(OSError):
            while not self._has_ended and (chunk := os.read(source.fileno(), _READ)):
                with self._changed:
                    self._changed.wait_for(lambda: self._has_room or self._has_ended)
                    self._backlog.add(chunk)
                    self._has_room = not self._is_wanted
                    self._changed.notify_all()
        self._end()

    def _end(self) -> None:
        with self._changed:
            self._has_ended = True
            self._changed.notify_all()

    def _replay(self) -> IO[Any]:
        """A pipe of our own, so that a late reader too gets a descriptor that it can wait on."""
        self._is_wanted, self._has_room = True, False
        read, write = os.pipe()
        threading.Thread(target=self._write, args=[write], daemon=True).start()
        if isinstance(self._source, io.TextIOWrapper):
            return open(read, encoding=self._source.encoding, errors=self._source.errors)
        return open(read, "rb", buffering=0 if isinstance(self._source, io.RawIOBase) else -1)

    def _write(self, pipe: int) -> None:
        with contextlib.suppress(OSError), open(pipe, "wb") as sink:
            is_last = False
            while not is_last:
                with self._changed:
                    self._changed.wait_for(lambda: not self._has_room or self._has_ended)
                    data, is_last, self._has_room = self._backlog.take(), self._has_ended, True
                    self._changed.notify_all()
                sink.write(data)
                sink.flush()
        self._end()
