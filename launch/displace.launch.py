"""Start both nodes: ros2 launch displace_ros displace.launch.py image_topic:=/camera/image_raw"""

from pathlib import Path

from launch.actions import DeclareLaunchArgument, OpaqueFunction, Shutdown
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from displace_ros.param_files import ALL_FIELDS, NODES, load_params
from launch import LaunchContext, LaunchDescription


def nodes(context: LaunchContext) -> list[Node]:
    arguments = context.launch_configurations
    given = [name for name in ALL_FIELDS if arguments[name]]
    # Checked here, so that a mistake is one message and no node starts.
    chosen = load_params(
        Path(arguments["params_file"]) if arguments["params_file"] else None,
        [f"{name}:={arguments[name]}" for name in given],
    )
    started = []
    for name, params in zip(NODES, chosen, strict=True):
        values = params.model_dump(exclude_defaults=True)
        values = {
            key: ParameterValue(value, value_type=str) if isinstance(value, str) else value
            for key, value in values.items()
        }
        values["use_sim_time"] = arguments["use_sim_time"].lower() == "true"
        namespace = arguments["namespace"]
        started.append(
            Node(
                package="displace_ros",
                executable=name,
                namespace=namespace,
                parameters=[values],
                output="screen",
                on_exit=Shutdown(),
            )
        )
    return started


def generate_launch_description() -> LaunchDescription:
    return LaunchDescription(
        [
            DeclareLaunchArgument("params_file", default_value="", description="A ROS parameter file"),
            DeclareLaunchArgument("namespace", default_value=""),
            DeclareLaunchArgument("use_sim_time", default_value="false"),
            *(
                DeclareLaunchArgument(name, default_value="", description=field.description)
                for name, field in ALL_FIELDS.items()
            ),
            OpaqueFunction(function=nodes),
        ]
    )
