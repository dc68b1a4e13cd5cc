"""The options, and their words on the binary's command line."""

from __future__ import annotations

import os
import signal
from collections.abc import Callable, Mapping, Sequence
from typing import IO, Any, Literal, TypedDict, Union

Path = Union[str, bytes, "os.PathLike[str]", "os.PathLike[bytes]"]
Stream = Union[int, IO[Any], None]


class Options(TypedDict, total=False):
    """The options of `orphanless run`. Durations are in seconds, and sizes in bytes."""

    lifetime: Literal["command", "one-shot", "session", "tree"] | None
    owner_pid: int | None
    timeout: float | None
    idle_timeout: float | None
    max_output: int | None
    close: Literal["stdin-end", "stdin-end-and-sigterm"] | None
    stdin_grace: float | None
    stop_signal: int | str | None
    stop_order: Literal["top-down", "all"] | None
    linger: float | None
    term_grace: float | None
    reap_timeout: float | None
    drain_timeout: float | None
    spare: str | Sequence[str] | None
    on_stop: str | None
    cwd: Path | None
    env: Mapping[str, str | None] | None
    env_remove: str | Sequence[str] | None
    env_clear: bool
    stdio: Literal["relay", "direct", "splice"] | None
    ready_line: str | None
    ready_port: int | Literal["any"] | None
    ready_url: str | None
    ready_timeout: float | None
    label: str | None
    report: Path | None
    key: str | None
    key_wait: float | None
    project: Path | None
    no_register: bool


class StreamOptions(Options, total=False):
    """With the three streams, as `subprocess` has them."""

    stdin: Stream
    stdout: Stream
    stderr: Stream


class SpawnOptions(StreamOptions, total=False):
    """With the streams and their coding, as `subprocess.Popen` has them."""

    text: bool
    encoding: str | None
    errors: str | None
    bufsize: int


class RunOptions(StreamOptions, total=False):
    """With `input`, `check` and the streams, as `subprocess.run` has them."""

    input: str | bytes | None
    check: bool
    text: bool
    encoding: str | None
    errors: str | None


# What an option takes, whether a value is such, and the values of its flag.
_Kind = tuple[str, Callable[[Any], bool], Callable[[Any], list[str]]]

# The longest duration that the binary takes, in round figures: 300 years.
_FOR_EVER = 1e10


def _is_whole(value: object, least: int, most: int) -> bool:
    return isinstance(value, int) and not isinstance(value, bool) and least <= value <= most


def _is_name(value: object) -> bool:
    return isinstance(value, str) and value != "" and "=" not in value


def _is_signal(value: object) -> bool:
    if isinstance(value, str):
        return "SIG" + value.upper().removeprefix("SIG") in signal.Signals.__members__
    return _is_whole(value, 1, 64)


def _one(expected: str, holds: Callable[[Any], bool]) -> _Kind:
    return expected, holds, lambda value: [str(int(value) if isinstance(value, int) else value)]


def _one_of(*choices: str) -> _Kind:
    return _one(f"one of {', '.join(choices)}", lambda value: value in choices)


def as_list(value: str | Sequence[str] | None) -> list[str]:
    return [value] if isinstance(value, str) else list(value or ())


_TEXT = _one("a string", lambda value: isinstance(value, str))
_PATH: _Kind = (
    "a path",
    lambda value: isinstance(value, (str, bytes, os.PathLike)),
    lambda value: [os.fsdecode(value)],
)
_DURATION: _Kind = (
    "a number of seconds, 0 or more",
    lambda value: isinstance(value, (int, float)) and not isinstance(value, bool) and value >= 0,
    lambda value: [f"{abs(min(value, _FOR_EVER)):.6f}s"],
)
_NAMES: _Kind = (
    "a name, or a list of names",
    lambda value: isinstance(value, Sequence) and all(map(_is_name, as_list(value))),
    as_list,
)
_TOGGLE: _Kind = ("True or False", lambda value: isinstance(value, bool), lambda _: [])
_VARIABLES: _Kind = (
    "a mapping of variables to strings",
    lambda value: (
        isinstance(value, Mapping)
        and all(_is_name(name) and isinstance(to, (str, type(None))) for name, to in value.items())
    ),
    lambda value: [f"{name}={to}" for name, to in value.items() if to is not None],
)

# In the order of the command line, where for one variable the last option wins.
_KINDS: dict[str, _Kind] = {
    "lifetime": _one_of("command", "one-shot", "session", "tree"),
    "owner_pid": _one("a process id", lambda value: _is_whole(value, 1, 2**31 - 1)),
    "timeout": _DURATION,
    "idle_timeout": _DURATION,
    "max_output": _one("a number of bytes", lambda value: _is_whole(value, 0, 2**63)),
    "close": _one_of("stdin-end", "stdin-end-and-sigterm"),
    "stdin_grace": _DURATION,
    "stop_signal": _one("a signal, such as signal.SIGQUIT", _is_signal),
    "stop_order": _one_of("top-down", "all"),
    "linger": _DURATION,
    "term_grace": _DURATION,
    "reap_timeout": _DURATION,
    "drain_timeout": _DURATION,
    "spare": _NAMES,
    "on_stop": _TEXT,
    "cwd": _PATH,
    "env_clear": _TOGGLE,
    "env_remove": _NAMES,
    "env": _VARIABLES,
    "stdio": _one_of("relay", "direct", "splice"),
    "ready_line": _TEXT,
    "ready_port": _one(
        'a port, or "any"', lambda value: value == "any" or _is_whole(value, 1, 65535)
    ),
    "ready_url": _TEXT,
    "ready_timeout": _DURATION,
    "label": _TEXT,
    "report": _PATH,
    "key": _TEXT,
    "key_wait": _DURATION,
    "project": _PATH,
    "no_register": _TOGGLE,
}


def awaits_readiness(options: Mapping[str, Any]) -> bool:
    return any(options.get(name) is not None for name in ("ready_line", "ready_port", "ready_url"))


def to_arguments(options: Mapping[str, Any]) -> list[str]:
    """The options as the binary takes them. Whether they go together is for the binary to say."""
    for name in options.keys() - _KINDS.keys():
        raise TypeError(f"bad option {name!r}: there is no such option")
    given = {
        "owner_pid": os.getpid(),
        **{name: value for name, value in options.items() if value is not None},
    }
    words: list[str] = []
    for name, kind in _KINDS.items():
        if name not in given:
            continue
        (expected, holds, values), value, flag = kind, given[name], "--" + name.replace("_", "-")
        if not holds(value):
            got = "" if kind is _VARIABLES else f", and got {value!r}"
            raise ValueError(f"bad option {name!r}: expected {expected}{got}")
        words += [flag] if value is True else [word for it in values(value) for word in (flag, it)]
    for name, to in (options.get("env") or {}).items():
        words += ["--env-remove", name] if to is None else []
    return words
