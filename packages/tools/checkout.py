"""The checkout, and the tools that are installed for it."""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

PACKAGES = Path(__file__).resolve().parent.parent
ROOT = PACKAGES.parent
SCRIPTS = "Scripts" if sys.platform == "win32" else "bin"


def crate(field: str) -> str:
    """A field of the crate's manifest, which has the one version number."""
    manifest = (ROOT / "Cargo.toml").read_text(encoding="utf-8")
    return str(re.findall(rf'^{field} = "(.*)"$', manifest, re.MULTILINE)[0])


def cargo_target() -> Path:
    return ROOT / os.environ.get("CARGO_TARGET_DIR", "target")


def step(
    *words: str | Path,
    cwd: Path = ROOT,
    env: dict[str, str] | None = None,
    timeout: float | None = None,
) -> None:
    """Runs a command, with its output on stderr."""
    print("==>", *words, file=sys.stderr, flush=True)
    # On Windows, npm is a batch file, which has to be named in full.
    program = shutil.which(str(words[0])) or words[0]
    subprocess.run(
        [program, *words[1:]],
        cwd=cwd,
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=sys.stderr,
        check=True,
        timeout=timeout,
    )


def node_tool(script: str) -> list[str | Path]:
    """The command of a tool that package.json lists. It is installed first if need be."""
    wanted, stamp = (PACKAGES / "package.json").read_bytes(), PACKAGES / "node_modules/.installed"
    if not stamp.exists() or stamp.read_bytes() != wanted:
        step(
            "npm",
            "install",
            "--include=dev",
            "--no-package-lock",
            "--no-audit",
            "--no-fund",
            cwd=PACKAGES,
        )
        stamp.write_bytes(wanted)
    return ["node", PACKAGES / "node_modules" / script]


def python_tools(*requirements: str) -> Path:
    """A folder for PYTHONPATH that has these packages. They are installed first if need be."""
    key = hashlib.sha256(repr((requirements, sys.version)).encode()).hexdigest()[:12]
    folder = cargo_target() / "python-tools" / key
    if not (folder / "complete").exists():
        shutil.rmtree(folder, ignore_errors=True)
        step(sys.executable, "-m", "venv", folder / "venv")
        pip = [folder / "venv" / SCRIPTS / "python", "-m", "pip", "--disable-pip-version-check"]
        step(*map(str, pip), "install", "--quiet", "--target", folder / "packages", *requirements)
        (folder / "complete").touch()
    return folder / "packages"
