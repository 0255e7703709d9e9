"""What the launch files share. Importing this needs `launch` and `launch_ros`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, List  # noqa: UP035 (launch knows no list[str])

from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction, Shutdown
from launch.events.process import ProcessExited
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue
from launch_ros.substitutions import FindPackageShare

from displace_ros.param_files import ALL_FIELDS, NODES, STAGES, load_all

_SWITCH = {"default_value": "false", "choices": ["true", "false", "True", "False"]}


def describe(*more_nodes: str, **presets: object) -> LaunchDescription:
    """Start both stages and these nodes. `presets` replace the defaults of parameters."""
    names = [*STAGES, *more_nodes]
    fields = [field for field in ALL_FIELDS if any(field in NODES[name].model_fields for name in names)]
    return LaunchDescription(
        [
            DeclareLaunchArgument("params_file", default_value="", description="A ROS parameter file"),
            DeclareLaunchArgument("namespace", default_value="", description="Of the nodes and their topics"),
            DeclareLaunchArgument("use_sim_time", description="Follow /clock", **_SWITCH),
            DeclareLaunchArgument("rviz", description="Show the map and the last match in RViz", **_SWITCH),
            *(DeclareLaunchArgument(one, default_value="", description=ALL_FIELDS[one].description) for one in fields),
            OpaqueFunction(function=_nodes, args=[names, fields, presets]),
        ]
    )


def _nodes(
    context: LaunchContext, names: Sequence[str], fields: Sequence[str], presets: Mapping[str, Any]
) -> list[Node]:
    arguments = context.launch_configurations
    given = [field for field in fields if arguments[field]]
    # Checked here, so that a mistake is one message and no node starts.
    chosen = load_all(
        Path(arguments["params_file"]) if arguments["params_file"] else None,
        [f"{field}:={arguments[field]}" for field in given],
    )
    changed = {name: chosen[name].model_dump(exclude_defaults=True) for name in names}
    # A parameter file need name the map and the frames only for the stages.
    inherited = {field: value for field, value in presets.items() if field not in given}
    inherited_by_others = inherited | changed["place_recognizer"] | changed["geometric_verifier"]
    common = {"namespace": arguments["namespace"], "output": "screen"}
    clock = {"use_sim_time": arguments["use_sim_time"].lower() == "true"}
    started = []
    for name in names:
        values = (inherited if name in STAGES else inherited_by_others) | changed[name]
        own = {field: _typed(value) for field, value in values.items() if field in NODES[name].model_fields}
        life = {"respawn": True, "respawn_delay": 1.0, "on_exit": _end_unless_killed}
        started.append(Node(package="displace_ros", executable=name, parameters=[own | clock], **common, **life))
    if arguments["rviz"].lower() == "true":
        config = [FindPackageShare("displace_ros"), "/config/displace.rviz"]
        view = ["-d", config, "-f", chosen["geometric_verifier"].map_frame]
        started.append(Node(package="rviz2", executable="rviz2", arguments=view, parameters=[clock], **common))
    return started


def _typed(value: Any) -> Any:
    """Or launch would read text as YAML, and make a number of a file named 2024."""
    if isinstance(value, str):
        return ParameterValue(value, value_type=str)
    if isinstance(value, list) and isinstance(value[0], str):
        return ParameterValue(value, value_type=List[str])  # noqa: UP006
    return value


def _end_unless_killed(event: ProcessExited, _: LaunchContext) -> Shutdown | None:
    """A node that a signal killed is started again. One that gave up would only give up again."""
    return None if event.returncode < 0 else Shutdown()
