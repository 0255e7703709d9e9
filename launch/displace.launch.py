"""Start both nodes: ros2 launch displace_ros displace.launch.py image_topic:=/camera/image_raw"""

from pathlib import Path
from typing import Any, List  # noqa: UP035 (launch knows no list[str])

from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction, Shutdown
from launch.events.process import ProcessExited
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from displace_ros.param_files import ALL_FIELDS, NODES, load_params

RVIZ_CONFIG = Path(__file__).parent.parent / "config/displace.rviz"


def typed(value: Any) -> Any:
    """Or launch would read text as YAML, and make a number of a file named 2024."""
    if isinstance(value, str):
        return ParameterValue(value, value_type=str)
    if isinstance(value, list) and isinstance(value[0], str):
        return ParameterValue(value, value_type=List[str])  # noqa: UP006
    return value


def end_unless_killed(event: ProcessExited, _: LaunchContext) -> Shutdown | None:
    """A node that a signal killed is started again. One that gave up would only give up again."""
    return None if event.returncode < 0 else Shutdown()


def nodes(context: LaunchContext) -> list[Node]:
    arguments = context.launch_configurations
    # Checked here, so that a mistake is one message and no node starts.
    chosen = load_params(
        Path(arguments["params_file"]) if arguments["params_file"] else None,
        [f"{name}:={arguments[name]}" for name in ALL_FIELDS if arguments[name]],
    )
    clock = {"use_sim_time": arguments["use_sim_time"].lower() == "true"}
    started = [
        Node(
            package="displace_ros",
            executable=name,
            namespace=arguments["namespace"],
            parameters=[{key: typed(value) for key, value in params.model_dump(exclude_defaults=True).items()} | clock],
            output="screen",
            respawn=True,
            respawn_delay=1.0,
            on_exit=end_unless_killed,
        )
        for name, params in zip(NODES, chosen, strict=True)
    ]
    if arguments["rviz"].lower() == "true":
        view = ["-d", str(RVIZ_CONFIG), "-f", chosen[0].map_frame]
        started.append(
            Node(
                package="rviz2",
                executable="rviz2",
                namespace=arguments["namespace"],
                arguments=view,
                parameters=[clock],
            )
        )
    return started


def generate_launch_description() -> LaunchDescription:
    switch = {"default_value": "false", "choices": ["true", "false", "True", "False"]}
    return LaunchDescription(
        [
            DeclareLaunchArgument("params_file", default_value="", description="A ROS parameter file"),
            DeclareLaunchArgument("namespace", default_value="", description="Of the nodes and their topics"),
            DeclareLaunchArgument("use_sim_time", description="Follow /clock", **switch),
            DeclareLaunchArgument("rviz", description="Show the map and the last match in RViz", **switch),
            *(
                DeclareLaunchArgument(name, default_value="", description=field.description)
                for name, field in ALL_FIELDS.items()
            ),
            OpaqueFunction(function=nodes),
        ]
    )
