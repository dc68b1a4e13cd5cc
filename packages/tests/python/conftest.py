import contextlib
import socket
import sys

import pytest


class Tree:
    """A program whose detached helper holds a connection to the test, and so shows when it is gone."""

    def __init__(self, listener, stack):
        helper = f"import socket; socket.create_connection({listener.getsockname()}).recv(1)"
        code = (
            f"import subprocess, sys, time; subprocess.Popen([sys.executable, '-c', {helper!r}], "
            "start_new_session=True, stdin=-3, stdout=-3, stderr=-3); time.sleep(120)"
        )
        self.args, self.listener, self.stack = [sys.executable, "-c", code], listener, stack

    def await_up(self):
        self.connection = self.stack.enter_context(self.listener.accept()[0])
        self.connection.settimeout(60)

    def await_gone(self):
        with contextlib.suppress(ConnectionResetError):
            assert self.connection.recv(1) == b""


@pytest.fixture
def tree():
    with socket.create_server(("127.0.0.1", 0)) as listener, contextlib.ExitStack() as stack:
        listener.settimeout(60)
        yield Tree(listener, stack)
