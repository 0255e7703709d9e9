"""Text, YAML and tables as people save them."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError

from displace_ros.errors import CalibrationError, InputError

MAX_TEXT_BYTES = 1 << 30
MAX_YAML_BYTES = 1 << 20


def read_text(path: Path, max_bytes: int = MAX_TEXT_BYTES) -> str:
    try:
        if path.expanduser().stat().st_size > max_bytes:
            raise InputError(f"{path} is too large: the limit for such a file is {max_bytes >> 20} MiB")
        return path.expanduser().read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from error


def read_yaml(path: Path) -> dict[Any, Any]:
    """Documents may be repeated, as `ros2 topic echo` prints them, if they differ only in their header."""
    # OpenCV writes a directive and a tag that are not YAML's.
    text = re.sub(r"\A%YAML:.*|!!opencv-matrix", "", read_text(path, MAX_YAML_BYTES)).replace("\N{NO-BREAK SPACE}", " ")
    try:
        documents = [one for one in YAML(typ="safe", pure=True).load_all(text) if one is not None]
    except (YAMLError, RecursionError, ValueError) as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", None) or "not YAML"
        raise InputError(f"{path}{f', line {mark.line + 1}' if mark else ''}: {problem}") from error
    if not documents or not all(isinstance(one, dict) for one in documents):
        raise InputError(f"{path} holds no `name: value` lines")
    if any(one | {"header": None} != documents[0] | {"header": None} for one in documents):
        raise InputError(f"{path} holds several documents, divided by `---`; keep one")
    return dict(documents[0])


def read_table(path: Path) -> Iterator[tuple[str, list[str]]]:
    """Yield ("file, line n", fields) for each line that is not blank or a comment."""
    for number, line in enumerate(read_text(path).splitlines(), start=1):
        if fields := split_fields(uncommented(line)):
            yield f"{path}, line {number}", fields


def uncommented(line: str) -> str:
    """A spreadsheet's errors, such as #N/A and #REF!, are cells and no comments."""
    return re.split(r"#(?!N/A|[A-Z/0]+[!?])", line, maxsplit=1)[0]


def split_fields(line: str) -> list[str]:
    """Commas and spaces separate. Among semicolons or tabs, or in quotes, a number's comma is its decimal mark."""
    if ";" in line or "\t" in line.strip():
        line = re.sub(r"(?<![\d.,])(\d+),(\d+)(?![\d.]|,\d)", r"\1.\2", line)
    line = re.sub(r'"([-+]?\d+),(\d+(?:[eE][-+]?\d+)?)"', r"\1.\2", line)
    return re.findall(r'[^\s,;"]+', line)


def parse_stamp_ns(seconds: str) -> int:
    if not re.fullmatch(r"\+?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,2})?", seconds) or Decimal(seconds) >= 2**32:
        raise ValueError(f"the stamp {seconds} is not a time in seconds")
    return round(Decimal(seconds) * 10**9)


def parse_any_stamp_ns(text: str) -> int:
    """Seconds or, from 18 digits, nanoseconds."""
    return int(text) if re.fullmatch(r"\d{18}|[1-3]\d{18}|4[01]\d{17}", text) else parse_stamp_ns(text)


@contextmanager
def naming(where: object) -> Iterator[None]:
    """Say which file, or which line of it, a fault is in."""
    try:
        yield
    except (CalibrationError, ValueError) as error:
        raise InputError(f"{where}: {error}") from error
