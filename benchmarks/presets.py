"""Recall and false loops of each preset, or of the models named as arguments, with the decision's defaults.

The first run describes every picture, which takes about a quarter of an hour. describing.py gives time and memory.
"""

import sys
from contextlib import closing

from common import heading, row

# isort: split
from decision import CASES, NEAR, pictures
from remembering import Remembering

from displace_ros.describe.describer import Describer
from displace_ros.describe.presets import PRESETS
from displace_ros.keyframe import Keyframe
from displace_ros.params import RecognizerParams
from displace_ros.recognizer import PlaceRecognizer
from displace_ros.results import Loop
from displace_ros.verifier import GeometricVerifier

SCORED = ("night", "corridor", "corridor, swapped", "rendered offices")


def score(name: str, describer: Describer) -> tuple[float, int, float]:
    """Return the recall in percent, the false loops, and the highest score of a false candidate."""
    _, inputs, gap, revisits = CASES[name]
    sessions = [list(pictures(one)) for one in inputs]
    first, verifier, hits, false, worst = len(sessions[0]), GeometricVerifier(), 0, 0, 0.0
    with closing(PlaceRecognizer(RecognizerParams(min_loop_gap=gap, gate="none"), describer)) as recognizer:
        for session in sessions:
            recognizer.new_session()
            for verdict in (verifier.verify(recognizer.add(Keyframe(image))) for image in session):
                recognizer.feed_back(verdict.query.id, Loop.of(verdict))
                for judged in verdict.judgements:
                    possible = revisits and judged.match.id < first <= verdict.query.id
                    off = abs(verdict.query.id - first - judged.match.id) if possible else float("inf")
                    hits += judged.accepted and off <= 3
                    if off > 3 + NEAR:
                        false, worst = false + judged.accepted, max(worst, judged.score)
    return 100 * hits / len(sessions[-1]), false, worst


def main() -> None:
    heading("Model", "Width", "Recall: night", "corridor", "False loops", "Best false score")
    for model in sys.argv[1:] or PRESETS:
        describer = Remembering.load(model=model)
        recalls, false, worst = zip(*(score(name, describer) for name in SCORED), strict=True)
        width = len(describer.describe(next(pictures("office 1"))).descriptor)
        row([model, width, *recalls[:2], sum(false), f"{max(worst):.2f}"])


if __name__ == "__main__":
    main()
