"""Errors whose message is meant for the user, and needs no traceback."""


class DisplaceError(Exception):
    """Base class of every error that displace_ros raises on purpose."""


class InputError(DisplaceError):
    """A recording, calibration, trajectory or mask cannot be used."""


class FrameError(InputError):
    """One picture or depth image cannot be used; the frames after it may be fine."""


class CalibrationError(InputError):
    """Intrinsics are not valid, or do not belong to the picture."""


class ParameterError(DisplaceError):
    """A parameter is unknown, or its value is not allowed."""


class ModelError(DisplaceError):
    """The network's weights, vocabulary or device are not available."""


class MapError(DisplaceError):
    """The map file cannot be read or written."""
