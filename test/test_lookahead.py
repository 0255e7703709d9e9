"""Describing ahead changes no answer."""

from contextlib import closing

from displace_ros import lookahead
from displace_ros.inputs.frames import Frame
from displace_ros.keyframe import Keyframe
from displace_ros.replay import replay
from displace_ros.verifier import GeometricVerifier
from support import bare, describer, lap, recognizer


class Laps(list):
    name = "laps"


def answers(monkeypatch, cores, batch):
    monkeypatch.setattr(lookahead, "usable_cores", lambda: cores)
    monkeypatch.setattr(describer().runtime, "batch_size", batch)
    keyframes = bare([*lap(), *lap(1.0, 0.3, start_s=1000)[:20]])
    keyframes.insert(5, Keyframe(0 * keyframes[5].image))
    frames = Laps(Frame(one.stamp_ns, lambda one=one: one) for one in keyframes)
    with closing(recognizer()) as places:
        verdicts = list(replay([frames], places, GeometricVerifier()))
        assert places.counts["spared"] > 5
    return [[(one.match.id, one.score, one.found_by) for one in verdict.judgements] for verdict in verdicts]


def test_one_core_several_and_batches_give_the_same_verdicts(monkeypatch):
    assert answers(monkeypatch, 1, 1) == answers(monkeypatch, 4, 1) == answers(monkeypatch, 2, 8)
