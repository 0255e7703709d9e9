"""Parameters as text: ROS parameter files and `name:=value` in, the default file and the reference page out."""

import json
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from pydantic.fields import FieldInfo
from ruamel.yaml import YAML, YAMLError

from displace_ros.errors import ParameterError
from displace_ros.inputs.text import read_yaml
from displace_ros.params import ParamModel, RecognizerParams, VerifierParams, check_names
from displace_ros.stack_params import STACK_NODES

STAGES: dict[str, type[ParamModel]] = {"place_recognizer": RecognizerParams, "geometric_verifier": VerifierParams}
NODES = STAGES | STACK_NODES
ALL_FIELDS = {name: field for model in reversed(NODES.values()) for name, field in model.model_fields.items()}
ROS_OWN = ("use_sim_time", "start_type_description_service", "qos_overrides")


def load_params(file: Path | None, assignments: Sequence[str] = ()) -> tuple[RecognizerParams, VerifierParams]:
    """Those of the two stages."""
    chosen = load_all(file, assignments)
    return chosen["place_recognizer"], chosen["geometric_verifier"]


def load_all(file: Path | None, assignments: Sequence[str] = ()) -> dict[str, Any]:
    """Every node's parameters: the defaults, then the file, then each `name:=value`."""
    sections = [*(_read_sections(file) if file else []), ("**", dict(map(_parse_assignment, assignments)))]
    chosen: dict[str, dict[str, Any]] = {node: {} for node in NODES}
    for section, values in sections:
        values = {name: value for name, value in values.items() if name not in ROS_OWN}
        check_names(values, ALL_FIELDS)
        for name, value in values.items():
            owners = [node for node, model in NODES.items() if name in model.model_fields]
            if section not in ("**", *owners):
                raise ParameterError(f"{file}: {name} is a parameter of {owners[0]}, not of {section}")
            for node in owners if section == "**" else [section]:
                chosen[node][name] = value
    return {node: model.checked(chosen[node]) for node, model in NODES.items()}


def _parse_assignment(text: str) -> tuple[str, Any]:
    name, separator, value = (part.strip() for part in text.partition(":="))
    if not separator:
        raise ParameterError(f"-p takes name:=value, not {text}")
    try:
        parsed = YAML(typ="safe", pure=True).load(value)
    except YAMLError:
        parsed = value
    is_text = name in ALL_FIELDS and ALL_FIELDS[name].annotation is str
    return name, value if is_text and not value.startswith(('"', "'")) else parsed


def _read_sections(file: Path) -> list[tuple[str, dict[str, Any]]]:
    """The sections for our nodes. Those of other nodes are left alone, so that one file can serve a whole robot."""
    content = read_yaml(file)
    if not any(isinstance(value, dict) for value in content.values()):
        return [("**", content)]
    sections = []
    for node, values in _walk(content, file):
        if node in ("*", "**", *NODES):
            sections.append((node if node in NODES else "**", values))
        elif close := get_close_matches(node, STAGES, n=1, cutoff=0.8):
            raise ParameterError(f"{file}: there is no node {node}; did you mean {close[0]}?")
    if not sections:
        raise ParameterError(f"{file} has no ros__parameters for {' or '.join(STAGES)}")
    return sections


def _walk(tree: dict[Any, Any], file: Path, node: str = "") -> Iterator[tuple[str, dict[str, Any]]]:
    for key, value in tree.items():
        if key == "ros__parameters" and isinstance(value, dict | None):
            yield node, value or {}
        elif isinstance(value, dict):
            yield from _walk(value, file, str(key).rpartition("/")[2])
        else:
            raise ParameterError(f"{file}: {key} must stand under a node's `ros__parameters:` (two underscores)")


def bounds(field: FieldInfo) -> tuple[float, float] | None:
    limits = [getattr(limit, name) for name in ("ge", "le") for limit in field.metadata if hasattr(limit, name)]
    return (limits[0], limits[1]) if limits else None


def allowed(field: FieldInfo) -> str:
    if get_origin(field.annotation) is Literal:
        return ", ".join(get_args(field.annotation))
    return "{} to {}".format(*limits) if (limits := bounds(field)) else ""


def default_file() -> str:
    """A ROS parameter file with every default."""
    lines = ["# Written by `displace params`. Copy it, and keep the lines that you change."]
    for node, model in NODES.items():
        lines += [f"/**/{node}:", "  ros__parameters:"]
        for name, field in model.model_fields.items():
            off = "# " if field.default == [] else ""  # ROS cannot tell an empty list's type.
            lines += [f"    # {field.description}", f"    {off}{name}: {json.dumps(field.default)}"]
    return "\n".join(lines) + "\n"


def reference_tables() -> str:
    """Markdown, one table a node."""
    lines = []
    for node, model in NODES.items():
        lines += [f"## {node}", "", "| Name | Default | Allowed | Live | Meaning |", "|---|---|---|---|---|"]
        for name, field in model.model_fields.items():
            live = "yes" if model.is_live(name) else ""
            lines.append(
                f"| `{name}` | `{json.dumps(field.default)}` | {allowed(field)} | {live} | {field.description} |"
            )
        lines.append("")
    return "\n".join(lines)
