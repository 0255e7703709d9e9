"""Loop closure and relocalization for ROS 2."""

from pkgutil import extend_path

# Lets a source checkout on sys.path find the generated msg/ and srv/ of an installed copy.
__path__ = extend_path(__path__, __name__)
__version__ = "0.1.0"
