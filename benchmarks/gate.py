"""Recall, false loops and the network runs spared, under each gate. commands.py gives the CPU time."""

from concurrent.futures import ProcessPoolExecutor

from common import heading, row

# isort: split
from cases import CASES, score
from remembering import Remembering

GATES = "none", "shortlist", "cascade"


def scored(name: str) -> list[object]:
    describer = Remembering.load()
    scores = [score(name, describer, gate=gate) for gate in GATES]
    has_loops = CASES[name][3] or name == "lip6"
    recalls = [one.recall if has_loops else "" for one in scores]
    return [name, *recalls, sum(one.false for one in scores), scores[-1].spared if has_loops else ""]


if __name__ == "__main__":
    heading("Case", *GATES, "False, in all three", "Revisits spared by the cascade, %")
    with ProcessPoolExecutor() as pool:
        for cells in pool.map(scored, CASES):
            row(cells)
