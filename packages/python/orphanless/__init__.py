"""Runs a program so that it, and all that it started, ends when this process does.

`orphanless.aio` has the same for asyncio, and `orphanless.testing` has fixtures for pytest.
"""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from ._binary import binary_path
from ._launch import wrap
from ._options import Options, RunOptions, SpawnOptions
from ._report import (
    CompletedProcess,
    Error,
    Leftovers,
    NotReadyError,
    Ready,
    Report,
    Spared,
    Survivor,
)
from ._sync import Child, run, spawn

if TYPE_CHECKING:
    from . import aio as aio

__all__ = [
    "Child",
    "CompletedProcess",
    "Error",
    "Leftovers",
    "NotReadyError",
    "Options",
    "Ready",
    "Report",
    "RunOptions",
    "Spared",
    "SpawnOptions",
    "Survivor",
    "binary_path",
    "run",
    "spawn",
    "wrap",
]


def __getattr__(name: str) -> ModuleType:
    # On first use, since importing asyncio takes longer than all the rest.
    if name == "aio":
        return importlib.import_module(".aio", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
