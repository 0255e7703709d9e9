"""What the two nodes share: parameters, logging, a worker thread, and a clean start and end."""

import logging
import signal
import sys
from collections.abc import Callable
from typing import Any, Generic

import rclpy
from pydantic.fields import FieldInfo
from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor, SetParametersResult
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from displace_ros.errors import DisplaceError, ParameterError
from displace_ros.param_files import ALL_FIELDS, ROS_OWN, allowed, bounds
from displace_ros.params import P, check_names
from displace_ros.ros.dds import make_room_for_pictures
from displace_ros.ros.worker import Worker

log = logging.getLogger(__name__)


class StageNode(Node, Generic[P]):
    """Callbacks only queue work, so a slow keyframe never blocks a subscription."""

    def __init__(self, name: str, model: type[P]) -> None:
        super().__init__(name, automatically_declare_parameters_from_overrides=True)
        logger = logging.getLogger("displace_ros")
        logger.setLevel(logging.INFO)
        logger.handlers, logger.propagate = [_RosHandler(self.get_logger())], False

        given = {
            key: parameter.value
            for key, parameter in self.get_parameters_by_prefix("").items()
            if not key.startswith(ROS_OWN)
        }
        check_names(given, ALL_FIELDS)
        for key in given:
            self.undeclare_parameter(key)
            if key not in model.model_fields:  # It may come from a /** section, which both nodes read.
                log.warning("%s is the other node's parameter, and has no effect on this one", key)
        self.params = model.checked({key: _plain(value) for key, value in given.items() if key in model.model_fields})
        for key, field in model.model_fields.items():
            self.declare_parameter(
                key, getattr(self.params, key), _descriptor(field, model.is_live(key)), ignore_override=True
            )
        self.add_on_set_parameters_callback(self._on_set)
        self._wake = self.create_guard_condition(lambda: None)
        self.worker = Worker(self.params.queue_size, on_failure=self._wake.trigger)
        self._dropped = 0
        self.create_timer(5.0, self._report_drops, clock=wall_clock())

    def _on_set(self, parameters: list[Any]) -> SetParametersResult:
        changes = {one.name: _plain(one.value) for one in parameters if not one.name.startswith(ROS_OWN)}
        try:
            self.params = self.params.checked(self.params.model_dump() | changes)
        except ParameterError as error:
            return SetParametersResult(successful=False, reason=str(error))
        return SetParametersResult(successful=True)

    def _report_drops(self) -> None:
        if self.worker.dropped > self._dropped:
            self._dropped = self.worker.dropped
            log.warning("messages arrive faster than they are handled: %d dropped so far", self._dropped)

    def resolve(self, future: Any, result: Any) -> None:
        """End a service callback's wait. From another thread, the executor does not notice that by itself."""
        future.set_result(result)
        self._wake.trigger()

    def finish(self) -> None:
        """Called once the worker has stopped."""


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


def run(make_node: Callable[[], StageNode[Any]]) -> None:
    """Spin until Ctrl-C or SIGTERM. The context outlives the worker, so that its last message goes out."""
    make_room_for_pictures()
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        _spin(make_node())
    except KeyboardInterrupt:
        pass
    except DisplaceError as error:
        sys.exit(f"error: {error}")
    finally:
        rclpy.try_shutdown()


def _spin(node: StageNode[Any]) -> None:
    stops: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: stops.append(number))
    executor = SingleThreadedExecutor()
    executor.add_node(node)
    try:
        while not stops and node.worker.failure is None:
            executor.spin_once(timeout_sec=0.5)
    finally:
        node.worker.stop()
        node.finish()
    if node.worker.failure:
        raise node.worker.failure
