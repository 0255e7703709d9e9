"""What every node shares: checked parameters, logging, and a clean start and end."""

import gc
import logging
import signal
import sys
from collections.abc import Callable, Collection
from typing import Any, Generic

import rclpy
from pydantic.fields import FieldInfo
from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor, SetParametersResult
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from displace_ros.errors import DisplaceError, ParameterError
from displace_ros.param_files import ROS_OWN, allowed, bounds
from displace_ros.params import P, check_names
from displace_ros.ros.dds import make_room_for_pictures
from displace_ros.ros.entry import STOP_SIGNALS

log = logging.getLogger(__name__)
TICK_S = 0.5


class BaseNode(Node, Generic[P]):
    """Declares the fields of `model` as its parameters, and keeps their present values in `params`."""

    def __init__(self, name: str, model: type[P], others: Collection[str] = ()) -> None:
        """`others` are parameters of other nodes, which a /** section may hand to this one too."""
        super().__init__(name, automatically_declare_parameters_from_overrides=True)
        logger = logging.getLogger("displace_ros")
        logger.setLevel(logging.INFO)
        logger.handlers, logger.propagate = [_RosHandler(self.get_logger())], False

        given = {
            key: parameter.value
            for key, parameter in self.get_parameters_by_prefix("").items()
            if not key.startswith(ROS_OWN)
        }
        check_names(given, [*model.model_fields, *others])
        for key in given:
            self.undeclare_parameter(key)
            if key not in model.model_fields:
                log.warning("%s is another node's parameter, and has no effect on this one", key)
        self.params = model.checked({key: _plain(value) for key, value in given.items() if key in model.model_fields})
        for key, field in model.model_fields.items():
            self.declare_parameter(
                key, getattr(self.params, key), _descriptor(field, model.is_live(key)), ignore_override=True
            )
        self.add_on_set_parameters_callback(self._on_set)
        self.create_timer(TICK_S, self._on_timer, clock=wall_clock())

    def _on_set(self, parameters: list[Any]) -> SetParametersResult:
        changes = {one.name: _plain(one.value) for one in parameters if not one.name.startswith(ROS_OWN)}
        try:
            self.params = self.params.checked(self.params.model_dump() | changes)
        except ParameterError as error:
            return SetParametersResult(successful=False, reason=str(error))
        return SetParametersResult(successful=True)

    def _on_timer(self) -> None:
        """Python notices a signal only once the executor wakes."""

    def finish(self) -> None:
        """Called once spinning has ended. Publishing still works."""


def wall_clock() -> Any:
    """Housekeeping must go on while simulated time stands still."""
    return rclpy.clock.Clock(clock_type=rclpy.clock.ClockType.STEADY_TIME)


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value


def _descriptor(field: FieldInfo, live: bool) -> ParameterDescriptor:
    # Typed dynamically, so that 1 serves for 1.0; the definition checks the type.
    descriptor = ParameterDescriptor(
        description=field.description, additional_constraints=allowed(field), read_only=not live, dynamic_typing=True
    )
    if (limits := bounds(field)) and field.annotation is int:
        descriptor.integer_range = [IntegerRange(from_value=limits[0], to_value=limits[1])]
    elif limits:
        descriptor.floating_point_range = [FloatingPointRange(from_value=float(limits[0]), to_value=float(limits[1]))]
    return descriptor


class _RosHandler(logging.Handler):
    def __init__(self, logger: Any) -> None:
        super().__init__()
        self._logger = logger

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:  # rclpy ties a severity to a line of code.
            self._logger.warning(record.getMessage())
        else:
            self._logger.info(record.getMessage())


def run(make_node: Callable[[], BaseNode[Any]]) -> None:
    """Spin until Ctrl-C or SIGTERM. The context outlives `finish`, so that the node's last message goes out."""
    node, stopping = None, False

    def on_signal(*_: object) -> None:
        nonlocal stopping
        first, stopping = not stopping, True
        if first and node is None:  # Starting can take minutes, if the model must be downloaded.
            raise KeyboardInterrupt

    make_room_for_pictures()
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    try:
        for number in STOP_SIGNALS:
            signal.signal(number, on_signal)
        node = make_node()
        _spin(node, lambda: stopping)
    except DisplaceError as error:
        sys.exit(f"error: {error}")
    except BaseException:
        if node is not None or not stopping:  # A library may report the interruption as an error of its own.
            raise
    finally:
        for number in STOP_SIGNALS:  # Under `ros2 launch`, one Ctrl-C arrives twice.
            signal.signal(number, signal.SIG_IGN)
        rclpy.try_shutdown()


def _spin(node: BaseNode[Any], stopping: Callable[[], bool]) -> None:
    executor = SingleThreadedExecutor()
    executor.add_node(node)
    gc.freeze()  # Or a full collection, which walks all that the imports made, would delay a keyframe now and then.
    try:
        while not stopping():
            executor.spin_once()  # With a timeout, rclpy would make a timer for every wait.
    finally:
        node.finish()
