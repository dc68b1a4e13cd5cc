"""Finds the binary, which the wheel has among its scripts."""

from __future__ import annotations

import functools
import os
import sys
import sysconfig
from pathlib import Path


def binary_path() -> str:
    """The path of the `orphanless` binary. ORPHANLESS_BINARY names another in its place."""
    return os.environ.get("ORPHANLESS_BINARY") or _find()


@functools.cache
def _find() -> str:
    name = "orphanless.exe" if sys.platform == "win32" else "orphanless"
    # From this package upwards, since --target, --prefix and --user each have scripts of their own.
    above = list(Path(__file__).absolute().parents)[1:5]
    folders = [folder / scripts for folder in above for scripts in ("bin", "Scripts")]
    for folder in [*folders, Path(sysconfig.get_path("scripts"))]:
        if (folder / name).is_file():
            return str(folder / name)
    raise RuntimeError(
        "the orphanless binary is not among the scripts of this installation: "
        "install the wheel again, or set ORPHANLESS_BINARY"
    )
