"""What the benchmarks share. Import it first: it limits the libraries to one thread."""

import os
import platform
import re
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from displace_ros.cpu import use_one_thread

use_one_thread()


def data_folder() -> Path:
    if not os.environ.get("DISPLACE_DATA"):
        sys.exit("set DISPLACE_DATA to the folder of recordings that docs/results.md lists")
    return Path(os.environ["DISPLACE_DATA"])


def hardware() -> str:
    info = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""
    name = next(iter(re.findall(r"model name\s*: (.+)", info)), platform.machine())
    # A virtual machine gives processors of several generations one name.
    features = [f"family {number}" for number in re.findall(r"cpu family\s*: (\d+)", info)[:1]]
    features += [feature for feature in ("avx2", "avx512f", "avx512_vnni", "avx_vnni") if f" {feature} " in info]
    return f"{name} ({', '.join(features) or platform.machine()}), {os.cpu_count()} cores"


def afresh(job: Callable[..., Any], *arguments: object) -> Any:
    """Run a job in a new process, so that its memory and caches are its own."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(job, *arguments).result()


def row(cells: Iterable[object]) -> None:
    """Print one row of a Markdown table."""
    print("|", " | ".join(f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)


def heading(*names: str) -> None:
    print()
    row(names)
    print("|---" * len(names) + "|")
