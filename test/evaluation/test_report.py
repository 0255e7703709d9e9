import json
import os
import re
import shutil
import subprocess

import cv2
import numpy as np
import pytest

from displace_ros.evaluation.metrics import Curve
from displace_ros.evaluation.report import plots
from displace_ros.evaluation.report.page import MEANINGS
from displace_ros.results import Reason
from support import read_rows

BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)


@pytest.fixture(scope="module")
def evaluated(drive, command, tmp_path_factory):
    """The report against a truth that denies one of the run's loops, and has one that the run did not find."""
    folder = shutil.copytree(drive.run, tmp_path_factory.mktemp("report") / "<i>run")
    loops = [(row["query"], row["match"]) for row in read_rows(folder / "loops.csv") if row["accepted"] == "1"]
    (folder / "pairs.csv").write_text("".join(f"{query},{match}\n" for query, match in [*loops[1:], (21, 0)]))
    command("evaluate", folder, "--pairs", folder / "pairs.csv", "--gap", 5)
    return folder / "report.html", loops[0]


def section(page, title):
    return page.partition(f"<h2>{title}</h2>")[2].partition("</section>")[0]


def test_a_replay_leaves_a_report_without_truth(drive):
    page, loops = drive.first_report, json.loads((drive.run / "summary.json").read_text())["loops"]
    assert f"{loops} loops" in section(page, "Route and loops") and "image/png" in section(page, "Similarity")
    assert (
        section(page, "Matched pairs").count("image/jpeg") == 8 and section(page, "Matched pairs").count("<line") > 20
    )
    assert "empty_map" in section(page, "Why candidates were refused") and "describe" in section(page, "Time by stage")


def test_truth_adds_the_curve_and_the_false_and_missed_loops(evaluated):
    page, (query, match) = evaluated[0].read_text(), evaluated[1]
    assert section(page, "Precision and recall").count('class="curve') == 3
    assert re.findall("<b>(.*?)</b>", section(page, "Worst false loops")) == [f"{query} → {match}"]
    assert re.findall("<b>(.*?)</b>", section(page, "Worst missed loops")) == ["21 → 0"]


def test_names_stay_text_and_nothing_is_linked(evaluated):
    page = evaluated[0].read_text()
    assert "first &lt;b&gt;&amp;" in page and "&lt;i&gt;run" in page and "<i>run" not in page and "<script" not in page
    assert {link[:5] for link in re.findall(r'(?:href|src)="(.*?)"', page)} == {"data:"} and "url(" not in page


@pytest.mark.skipif(BROWSER is None, reason="no Chromium on the PATH")
def test_a_browser_shows_it_with_no_complaint_and_no_request(evaluated, tmp_path):
    quiet = "--disable-background-networking --disable-component-update --disable-sync --disable-quic --no-first-run"
    options = [*quiet.split(), "--headless", "--disable-gpu", "--enable-logging=stderr", "--dump-dom"]
    options += [f"--user-data-dir={tmp_path}", f"--log-net-log={tmp_path / 'net.json'}"]
    options += ["--host-resolver-rules=MAP * ~NOTFOUND", *["--no-sandbox"] * (os.geteuid() == 0)]
    done = subprocess.run([BROWSER, *options, evaluated[0].as_uri()], capture_output=True, text=True, timeout=300)
    assert "Worst missed loops" in done.stdout and "CONSOLE" not in done.stderr
    # The browser's own requests have no initiator.
    assert set(re.findall(r'"initiator":"(.*?)"', (tmp_path / "net.json").read_text())) <= {"not an origin"}


def test_the_plots_of_50000_keyframes_stay_small(timeline_of):
    timeline, random = timeline_of(50_000), np.random.default_rng(0)
    loops = {"true": np.column_stack([np.arange(10_000, 50_000), random.integers(0, 10_000, 40_000)])}
    for positions in (random.normal(size=(50_000, 3)).cumsum(axis=0), np.full((50_000, 3), np.nan)):
        route = plots.route(timeline, positions, loops, np.arange(5000))
        assert route.lines["true"] and sum(map(len, [*route.lines.values(), *route.dots.values()])) < 800_000
    assert len(plots.curve(Curve.of(random.random(50_000), random.random(50_000) < 0.9, 50_000), 0)) < 30_000


def test_a_run_with_no_usable_picture_has_a_report_and_can_be_evaluated(command, tmp_path):
    for name in "01":
        cv2.imwrite(str(tmp_path / f"{name}.png"), np.zeros((48, 64), np.uint8))
    command("replay", tmp_path, tmp_path, "--out", tmp_path / "run")
    assert "unusable_picture" in (tmp_path / "run/report.html").read_text()
    command("evaluate", tmp_path / "run", "--aligned", 0)
    assert "no picture is kept" in section((tmp_path / "run/report.html").read_text(), "Worst missed loops")


def test_every_refusal_is_explained():
    assert set(MEANINGS) == set(Reason) - {Reason.ACCEPTED}
