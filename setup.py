"""pip's way in. colcon ignores this file, because package.xml says ament_cmake."""

import os
import platform
import re
import shutil
import subprocess
import sys
from glob import glob
from importlib.metadata import distribution
from pathlib import Path

from setuptools import Extension, find_packages, setup
from setuptools.command.build_ext import build_ext

NAME = "displace_ros"
PREFIXES = [prefix for prefix in os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep) if prefix]
SOURCED = any(Path(prefix, "share/rosidl_default_generators").is_dir() for prefix in PREFIXES)
HAS_WHEELS = (sys.platform, platform.machine()) == ("linux", "x86_64")
# Without ROS or a compiler the messages are left out, and everything but the nodes still works.
WITH_MESSAGES = (SOURCED or HAS_WHEELS) and shutil.which(os.environ.get("CXX", "c++")) is not None

DISTRO = os.environ.get("DISPLACE_ROS_DISTRO", "kilted")
RUNTIME = [f"ros-{DISTRO}-{name}" for name in ("rclpy[fastrtps]", "sensor-msgs", "nav-msgs")]
NODES = RUNTIME + [f"ros-{DISTRO}-{name}" for name in ("diagnostic-msgs", "visualization-msgs", "std-srvs")]
GENERATORS = {
    "kilted": "ament-cmake-ros-core",
    "jazzy": "ament-cmake-ros python-cmake-module fastrtps-cmake-module ament-cmake-gmock ament-cmake-gtest "
    "ament-cmake-pytest",
}[
    DISTRO
] + " ament-cmake ament-package ament-cmake-include-directories rosidl-default-generators rosidl-core-generators"
BUILD_TOOLS = ["numpy", "catkin_pkg"] + (
    ["empy==3.3.4", "lark", "pyyaml"] if SOURCED else RUNTIME + [f"ros-{DISTRO}-{name}" for name in GENERATORS.split()]
) + ([] if shutil.which("cmake") else ["cmake<4"])  # fmt: skip
ROS_EXTRA = [] if SOURCED else [f"{name}; sys_platform == 'linux' and platform_machine == 'x86_64'" for name in NODES]
GTSAM = "gtsam>=4.3a1"  # 4.2 crashes beside NumPy 2, and Python 3.10 has no later wheel than this.
TEST_TOOLS = ["evo", "hypothesis", "mypy", "pytest", "pytest-xdist", "ruff", "scikit-learn"]
DEV_EXTRA = TEST_TOOLS + (BUILD_TOOLS if WITH_MESSAGES else [])  # The tests build the messages that have no wheel.


class BuildMessages(build_ext):
    """Run CMakeLists.txt, and put the generated modules and their libraries into the Python package."""

    def run(self) -> None:
        scratch = Path(self.build_temp).resolve()
        shutil.rmtree(scratch, ignore_errors=True)  # Its cache names pip's last build environment, now deleted.
        settings = [
            "-DCMAKE_BUILD_TYPE=MinSizeRel",
            "-DBUILD_TESTING=OFF",
            "-DDISPLACE_WHEEL=ON",
            "-DPYTHON_INSTALL_DIR=py",
            f"-DPython3_EXECUTABLE={sys.executable}",
            f"-DCMAKE_INSTALL_PREFIX={scratch}/out",
        ]
        for step in (
            ["-S.", f"-B{scratch}", *settings],
            ["--build", scratch, "-j", os.cpu_count()],
            ["--install", scratch],
        ):
            subprocess.run(["cmake", *map(str, step)], env=self.ros_environment(), check=True)
        built, target = scratch / "out/py" / NAME, Path(NAME) if self.inplace else Path(self.build_lib, NAME)
        for package in ("msg", "srv"):
            shutil.copytree(
                built / package,
                target / package,
                dirs_exist_ok=True,
                ignore=shutil.ignore_patterns("*.c", "__pycache__"),
            )
        for library in [*built.glob("*.so"), *scratch.glob("out/lib/*.so")]:
            shutil.copy(library, target)

    @staticmethod
    def ros_environment() -> dict[str, str]:
        prefixes = PREFIXES
        if not SOURCED:
            generators = distribution(f"ros-{DISTRO}-rosidl-default-generators")
            prefixes = [str(Path(str(generators.locate_file("../../.."))).resolve())]
        # pip's build isolation hides a sourced ROS's generators.
        sites = [
            site
            for prefix in prefixes
            for lib in ("local/lib", "lib")
            for site in glob(f"{prefix}/{lib}/python3*/*-packages")
        ]
        python_path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), *sites]))
        joined = os.pathsep.join(prefixes)
        return dict(os.environ, AMENT_PREFIX_PATH=joined, CMAKE_PREFIX_PATH=joined, PYTHONPATH=python_path)

    def get_outputs(self) -> list[str]:
        return []

    def get_output_mapping(self) -> dict[str, str]:
        return {}


setup(
    name=NAME,
    version=re.findall(r"<version>(.+)</version>", Path("package.xml").read_text())[0],
    description="Loop closure and relocalization for ROS 2",
    long_description=Path("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="MIT",
    python_requires=">=3.10",
    packages=find_packages(include=[NAME, f"{NAME}.*"], exclude=[f"{NAME}.msg", f"{NAME}.srv"]),
    package_data={"": ["*.safetensors", "*.sql", "*.xml", "*.html", "*.js", "*.css", "py.typed"]},
    setup_requires=BUILD_TOOLS if WITH_MESSAGES else [],
    install_requires=Path("requirements.txt").read_text().split(),
    extras_require={
        "ros": ROS_EXTRA,
        "graph": [GTSAM],
        "all": [*ROS_EXTRA, f"{GTSAM}; sys_platform != 'win32'"],
        "dev": DEV_EXTRA,
    },
    ext_modules=[Extension(f"{NAME}._messages", [])] if WITH_MESSAGES else [],
    cmdclass={"build_ext": BuildMessages},
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
        (f"share/{NAME}", ["package.xml"]),
        (f"share/{NAME}/config", [f"{NAME}/ros/fastdds_images.xml"]),
        (f"lib/{NAME}", glob("scripts/*")),
        *[(f"share/{NAME}/{folder}", glob(f"{folder}/*.*")) for folder in ("launch", "config", "msg", "srv")],
    ],
    entry_points={
        "console_scripts": [
            f"displace = {NAME}.cli.main:main",
            *(f"{node} = {NAME}.ros.entry:{node}" for node in sorted(os.listdir("scripts")) if node != "displace"),
        ]
    },
)
