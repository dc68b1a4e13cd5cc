"""The median time of a program that does nothing, from its spawn to its end."""

import asyncio
import inspect
import statistics
import subprocess
import sys
import time
from collections.abc import Callable

import orphanless
from orphanless import aio

ROUNDS = 300
MOST_EXTRA = 5


async def bare_in_asyncio() -> None:
    await (await asyncio.create_subprocess_exec("true")).wait()


async def ours_in_asyncio() -> None:
    await (await aio.spawn(["true"])).wait()


async def compare(name: str, *pair: Callable[[], object]) -> bool:
    times: list[list[float]] = [[], []]
    # In turns, so that a change of load meets both alike.
    for turn in range(2 * ROUNDS):
        began = time.perf_counter()
        if inspect.isawaitable(result := pair[turn % 2]()):
            await result
        times[turn % 2].append((time.perf_counter() - began) * 1000)
    own, ours = map(statistics.median, times)
    print(f"{name}: {own:.2f} ms bare, {ours:.2f} ms supervised, {ours - own:.2f} ms more")
    return ours - own <= MOST_EXTRA


async def main() -> bool:
    held = [
        await compare(
            "Python spawn",
            lambda: subprocess.Popen(["true"]).wait(),
            lambda: orphanless.spawn(["true"]).wait(),
        ),
        await compare(
            "Python run",
            lambda: subprocess.run(["true"], capture_output=True),
            lambda: orphanless.run(["true"]),
        ),
        await compare("asyncio spawn", bare_in_asyncio, ours_in_asyncio),
    ]
    return all(held)


sys.exit(not asyncio.run(main()))
