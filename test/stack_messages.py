"""Messages that have no wheel, built once from interfaces/ and cached. A sourced ROS 2's own come first."""

import hashlib
import os
import subprocess
import sys
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

SOURCE = Path(__file__).with_name("interfaces")


def provide(package):
    """Make the package importable, here and in the processes started from now on."""
    if find_spec(package):
        return
    files = [SOURCE / "CMakeLists.txt", *sorted((SOURCE / package).glob("*/*"))]
    inputs = [sys.prefix, sys.version, version("rclpy"), version("numpy"), *map(Path.read_text, files)]
    key = hashlib.sha1(repr(inputs).encode()).hexdigest()[:12]
    build = user_cache_path("displace_ros", ensure_exists=True) / f"test-{package}-{key}"
    with FileLock(f"{build}.lock"):
        if not (build / "built").exists():
            _build(package, build)
            (build / "built").touch()
    modules = str(build / "rosidl_generator_py")
    sys.path.append(modules)
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), modules]))


def _build(package, build):
    prefixes = os.environ.get("AMENT_PREFIX_PATH", sys.prefix)
    path = os.pathsep.join([os.environ["PATH"], str(Path(sys.executable).parent)])  # cmake may be a wheel.
    environment = dict(os.environ, AMENT_PREFIX_PATH=prefixes, CMAKE_PREFIX_PATH=prefixes, PATH=path)
    settings = [f"-DPACKAGE={package}", f"-DPython3_EXECUTABLE={sys.executable}", "-DBUILD_TESTING=OFF"]
    for step in (["-S", SOURCE, "-B", build, *settings], ["--build", build, "-j2"]):
        subprocess.run(["cmake", *step], env=environment, check=True)
