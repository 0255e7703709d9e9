import pytest

from displace_ros.ros.rig import Rig


@pytest.mark.parametrize(
    ("module", "missing", "advice"),
    [("pose_graph_node", "gtsam", "needs GTSAM"), ("bridges.rtabmap", "rtabmap_msgs", "ROS package rtabmap_msgs")],
)
def test_a_node_names_the_package_that_it_lacks(module, missing, advice, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(f"import sys; sys.modules['{missing}'] = None")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    with Rig.empty() as rig:
        rig.start("node", {}, module)
        assert rig.processes["node"].wait(60) == 1
        assert advice in rig.log("node") and "Traceback" not in rig.log("node")
