from types import SimpleNamespace

import numpy as np
import pytest

from displace_ros.cli.main import app
from displace_ros.evaluation.timeline import KEYFRAME, Timeline
from support import lap, write_tum


@pytest.fixture(scope="session")
def timeline_of():
    """Make the timeline of a replay of inputs of these lengths, at a keyframe a second."""

    def make(*lengths, every=1, step_m=0.0):
        starts = np.cumsum([0, *lengths])
        rows = np.zeros(len(ids := np.arange(0, starts[-1], every)), KEYFRAME)
        rows["own"], rows["id"], rows["stamp_ns"], rows["travelled_m"] = True, ids, ids * 10**9, ids * step_m
        rows["session"] = np.searchsorted(starts, ids, "right")
        return Timeline(rows, False, range(starts[-1]), range(starts[-1]), tuple(starts[:-1].tolist()))

    return make


@pytest.fixture(scope="session")
def command():
    """Run a command in this process, which spares its start."""
    return lambda *arguments: app(list(map(str, arguments)), standalone_mode=False)


@pytest.fixture(scope="session")
def drive(tmp_path_factory, command):
    """A replay of two passes, of 38 and 19 frames. The second is in the same light, so the gate spares some."""
    root = tmp_path_factory.mktemp("drive")
    passes = {"first <b>&": lap()[:38], "second": lap(1.1, 0.3, start_s=1000)[:19]}
    inputs = [write_tum(root / name, keyframes) for name, keyframes in passes.items()]
    (root / "poses.txt").write_text("".join((folder / "poses.txt").read_text() for folder in inputs))
    given = [*inputs, "--camera", inputs[0] / "camera.yaml", "--poses", root / "poses.txt"]
    command("replay", *given, "--out", root / "run", "--map", root / "map.db")
    return SimpleNamespace(
        root=root,
        run=root / "run",
        given=given,
        keyframes=[keyframe for keyframes in passes.values() for keyframe in keyframes],
        truth=["--poses", root / "poses.txt", "--distance", 2.5, "--angle", 40],
        first_report=(root / "run/report.html").read_text(),
    )
