"""Recall and false loops of each preset, or of the models named as arguments, with the decision's defaults.

The first run describes every picture, which takes about a quarter of an hour. describing.py gives time and memory.
"""

import sys

from common import heading, row

# isort: split
from cases import pictures, score
from remembering import Remembering

from displace_ros.describe.presets import PRESETS

SCORED = "night", "corridor", "corridor, swapped", "rendered offices"

if __name__ == "__main__":
    heading("Model", "Width", "Recall: night", "corridor", "swapped", "False loops", "Best false score")
    for model in sys.argv[1:] or PRESETS:
        describer = Remembering.load(model=model)
        recalls, false, worst, _ = zip(*(score(name, describer, gate="none") for name in SCORED), strict=True)
        width = len(describer.describe(next(pictures("office 1"))).descriptor)
        row([model, width, *recalls[:3], sum(false), f"{max(worst):.2f}"])
