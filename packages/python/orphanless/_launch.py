"""From a command and its options to the arguments of `subprocess.Popen`."""

from __future__ import annotations

import os
import re
import subprocess
import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ._binary import binary_path
from ._options import Options, Path, as_list, awaits_readiness, to_arguments

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ._channel import Channel

STREAMS = ("stdin", "stdout", "stderr")
# The variables that would change the supervisor itself.
_ITS_OWN = re.compile("ORPHANLESS_|LD_|DYLD_|SYSTEMROOT$", re.IGNORECASE)


def wrap(args: Sequence[Path], **options: Unpack[Options]) -> list[str]:
    """The command that runs a program under orphanless, for a library that spawns it by itself."""
    return [binary_path(), *to_arguments(options), "--", *_words(args)]


def _words(args: Sequence[Path]) -> list[str]:
    if isinstance(args, (str, bytes, os.PathLike)) or not args:
        raise TypeError(
            'expected a list of the program and its arguments, such as ["git", "status"]'
        )
    return [os.fsdecode(word) for word in args]


class Launch:
    """One start of the binary. `own` names the options that are for `Popen`."""

    def __init__(
        self, args: Sequence[Path], options: Mapping[str, Any], own: Sequence[str]
    ) -> None:
        self.args = args
        self.words = _words(args)
        self.cwd = options.get("cwd")
        self.awaits_readiness = awaits_readiness(options)
        self._popen = {name: value for name, value in options.items() if name in own}
        others = {name: value for name, value in options.items() if name not in own}
        self._flags = to_arguments(others)
        if others.get("env") or others.get("env_clear"):
            self._move_variables(others)

    def _move_variables(self, options: dict[str, Any]) -> None:
        """Every user can read a command line, and variables hold secrets. So they travel in the
        environment, wherever that does not affect the supervisor."""
        removed = [
            *(os.environ if options.pop("env_clear", False) else ()),
            *as_list(options.pop("env_remove", None)),
        ]
        passed, flagged = dict(os.environ), {}
        for given, value in {**dict.fromkeys(removed), **(options.get("env") or {})}.items():
            name = given.upper() if sys.platform == "win32" else given
            if _ITS_OWN.match(name):
                flagged[name] = value
            elif value is None:
                passed.pop(name, None)
            else:
                passed[name] = value
        self._popen["env"], self._flags = passed, to_arguments({**options, "env": flagged})

    def keep_tail(self) -> None:
        """That takes a relay, which would hide a terminal, or reorder two outputs that are one."""
        stdout, stderr = self._popen.get("stdout"), self._popen.get("stderr")
        try:
            is_apart = (
                stdout is stderr is None and not os.isatty(2) and not os.path.sameopenfile(1, 2)
            )
        except OSError:
            is_apart = False
        if is_apart or stderr in (subprocess.PIPE, subprocess.DEVNULL):
            self._flags.append("--stderr-tail")

    def command(self, channel: Channel) -> list[str]:
        return [binary_path(), "--control-fd", str(channel.theirs), *self._flags, "--", *self.words]

    def keywords(self, channel: Channel) -> dict[str, Any]:
        if sys.platform == "win32":
            # Where this process has no console, the one that the binary gets is to have no window.
            info = subprocess.STARTUPINFO(
                dwFlags=subprocess.STARTF_USESHOWWINDOW,
                lpAttributeList={"handle_list": [channel.theirs]},
            )
            return {**self._popen, "startupinfo": info}
        else:
            return {**self._popen, "pass_fds": [channel.theirs]}
