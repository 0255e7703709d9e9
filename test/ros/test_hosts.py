"""Two robots, the recognizer and the verifier on four hosts: network namespaces joined only to each other."""

import os
import pickle
import shutil
import subprocess
import sys
import uuid
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import pytest

from displace_ros.evaluation.scene import DUSK
from displace_ros.geometry import inverse
from node_support import metric_loops
from support import lap

HOSTS = "alpha", "beta", "base", "server"
# Fast DDS takes processes with one machine id for neighbours, and would reach them through shared memory.
APART = """mount -t tmpfs tmpfs /dev/shm && echo "$0" > /dev/shm/id || exit
[ ! -e /etc/machine-id ] || mount --bind /dev/shm/id /etc/machine-id || exit
exec "$@"
"""


def ip(*words):
    return subprocess.run(["ip", *words], capture_output=True, text=True, check=True).stdout


@pytest.fixture
def start():
    """Starts a Python process on one of the hosts."""
    spaces = {host: f"displace-{uuid.uuid4().hex[:8]}-{host}" for host in (*HOSTS, "switch")}
    with ExitStack() as stack:
        if not shutil.which("ip"):
            pytest.skip("network namespaces need iproute2")
        try:
            for space in spaces.values():
                ip("netns", "add", space)
                stack.callback(ip, "netns", "delete", space)
            ip("-n", spaces["switch"], "link", "add", "lan", "up", "type", "bridge", "mcast_snooping", "0")
        except subprocess.CalledProcessError as refusal:
            pytest.skip(f"network namespaces cannot be made here: {refusal.stderr.strip()}")
        for number, host in enumerate(HOSTS, 1):
            ip("-n", spaces["switch"], *f"link add {host} type veth peer name eth0 netns {spaces[host]}".split())
            ip("-n", spaces["switch"], "link", "set", host, "master", "lan", "up")
            for command in (f"address add 192.0.2.{number}/24 dev eth0", "link set eth0 up", "link set lo up"):
                ip("-n", spaces[host], *command.split())

        def start(host, *arguments):
            enter = ["ip", "netns", "exec", spaces[host], "sh", "-c", APART, uuid.uuid4().hex]
            environment = os.environ | {"ROS_AUTOMATIC_DISCOVERY_RANGE": "SUBNET", "ROS_LOCALHOST_ONLY": "0"}
            process = stack.enter_context(subprocess.Popen([*enter, sys.executable, *arguments], env=environment))
            stack.callback(process.kill)
            return process

        yield start


def test_two_robots_share_a_map_with_the_verifier_on_another_host(start, tmp_path):
    # They drive at the same time, each from its own origin, and each ends where the other began.
    day, dusk = lap(1.5), lap(1.5, 0.3, DUSK)
    routes = {"alpha": day[:21], "beta": [*dusk[15:], *dusk[:6]]}
    routes["beta"] = [replace(one, stamp_ns=(100 + index) * 10**9) for index, one in enumerate(routes["beta"])]
    truth = {(name, one.stamp_ns): one.odom_T_camera for name, route in routes.items() for one in route}
    for name, route in routes.items():
        odom_T_world = inverse(route[3].odom_T_camera @ inverse(day[1].odom_T_camera))
        own = [replace(one, odom_T_camera=odom_T_world @ one.odom_T_camera) for one in route]
        (tmp_path / f"{name}.in").write_bytes(pickle.dumps(own))

    def node(host, module, *settings):
        return start(host, "-m", "displace_ros.ros.entry", module, "--ros-args", "-r", "__ns:=/site", *settings)

    node("base", "recognizer_node", "-p", "cameras:=[alpha,beta]")
    verifier = node("server", "verifier_node")
    robots = [start(name, Path(__file__).with_name("robot.py"), "/site", name, tmp_path) for name in routes]
    assert [robot.wait(300) for robot in robots] == [0, 0]

    for name in routes:
        loops = pickle.loads((tmp_path / f"{name}.out").read_bytes())
        assert len(metric_loops(loops, truth)) >= 4 and all(loop.match.source != name for loop in loops)
    (link,) = (line for line in Path(f"/proc/{verifier.pid}/net/dev").read_text().splitlines() if "eth0" in line)
    assert int(link.split()[1]) > 1_000_000, "the candidates did not cross the network"
