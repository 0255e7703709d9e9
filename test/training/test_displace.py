"""Both forms of DisPlace, on descriptors whose truth is known."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from displace_ros.errors import InputError, ModelError
from displace_ros.inputs.quality import FEATURES, FLAT
from displace_ros.retrieve.place_models import (
    KEPT_WEIGHTS,
    Fitted,
    Learned,
    Mean,
    References,
    place_scores,
    reference_weights,
    unit,
)
from displace_ros.training import displace
from displace_ros.training.closed_form import consolidate, fit_projection
from displace_ros.training.loop import learning_rate
from displace_ros.training.validation import validate

RANDOM = np.random.default_rng(0)
IDENTITY, LIGHTS = unit(RANDOM.normal(size=(90, 256))), unit(RANDOM.normal(size=(6, 256)))


def views(places, seed):
    """Light changes a descriptor more than the place does, but only along a few directions."""
    random = np.random.default_rng(seed)
    seen = (
        IDENTITY[places]
        + 0.6 * random.normal(size=(len(places), 6)) @ LIGHTS
        + 0.03 * random.normal(size=(len(places), 256))
    )
    return References(
        unit(seen).astype(np.float32),
        100 * np.array(places),
        np.zeros((len(places), FEATURES), np.float32),
        np.zeros(len(places), int),
    )


def junk(references, seed):
    quality = references.quality.copy()
    quality[:, FLAT] = 1
    return replace(
        references,
        descriptors=unit(np.random.default_rng(seed).normal(size=(len(references), 256))).astype(np.float32),
        quality=quality,
    )


KNOWN, QUERIES = views([*range(60)] * 3, 1), views([*range(60)] * 2, 2)


def test_the_closed_form_drops_what_changes_between_visits():
    fitted = consolidate(KNOWN, "model")
    result = validate(fitted.model, KNOWN, QUERIES)
    assert result.errors <= 2 and result.errors_without > 40 and validate(Mean(), KNOWN, QUERIES).errors > 40
    assert fitted.validation.passed and fitted.model.embed(KNOWN.descriptors).shape == (180, 64)


def test_it_finds_places_seen_once_and_places_added_after_the_fit():
    once, later = views([*range(60, 75)], 3), views([*range(75, 90)], 4)
    assert validate(fit_projection(KNOWN + once), KNOWN + once + later, views([*range(60, 90)], 5)).errors <= 30 / 5


def test_too_few_revisits_are_told_how_many_it_takes():
    with pytest.raises(InputError, match="needs 8 places with two references or more; the map has 3"):
        consolidate(views([*range(20), 0, 1, 2], 0), "model")


def test_a_model_survives_its_file_and_other_files_are_refused():
    fitted = consolidate(KNOWN, "model")
    read = Fitted.from_bytes(fitted.to_bytes(), "file")
    assert np.array_equal(read.model.embed(KNOWN.descriptors), fitted.model.embed(KNOWN.descriptors))
    assert (read.validation, read.described_by) == (fitted.validation, "model")
    with pytest.raises(ModelError, match="file is not a model"):
        Fitted.from_bytes(fitted.to_bytes()[:100], "file")


def test_the_untrained_head_is_the_closed_form():
    embedded = Learned(displace.start(KNOWN, 0)).embed(QUERIES.descriptors)
    np.testing.assert_allclose(embedded, unit(fit_projection(KNOWN).embed(QUERIES.descriptors)), atol=1e-4)


def test_a_batch_has_sixteen_places_or_more_each_at_least_twice():
    groups = np.split(np.arange(500), np.cumsum(np.tile([2, 9, 3], 20)))[:-1]
    batch = displace.draw_batch(groups, np.random.default_rng(0))
    counts = [count for group in groups if (count := np.isin(batch, group).sum())]
    assert 124 < len(batch) <= 128 and len(counts) >= 16 and min(counts) >= 2


def test_the_rate_rises_holds_and_falls():
    assert [learning_rate(step, 100) for step in (9, 19, 79, 89, 99)] == pytest.approx([5e-4, 1e-3, 1e-3, 5.5e-4, 1e-4])


def test_more_references_alone_do_not_raise_a_places_score():
    q, r, members = IDENTITY[0], np.repeat(IDENTITY[1:2], 6, axis=0), np.array([[1, 0, 0, 0, 0, 0], [0, 1, 1, 1, 1, 1]])
    once, often = place_scores(q, r, np.ones_like(r), members)
    assert once == pytest.approx(often)


def test_the_weights_learn_to_distrust_bad_references_and_do_not_collapse():
    model = displace.fit(KNOWN, junk(KNOWN, 0), displace.Settings(steps=150))
    q, good, bad = model.embed(QUERIES.descriptors[:60]), KNOWN[np.arange(60)], junk(KNOWN[np.arange(60)], 1)
    trusted, distrusted = (
        reference_weights(model.tensors, q, model.embed(one.descriptors), one.side_inputs, np) for one in (good, bad)
    )
    assert trusted.mean() > 0.2 and distrusted.mean() < trusted.mean() / 2
    assert np.median((trusted > 0).sum(axis=1)) == KEPT_WEIGHTS and trusted[trusted > 0].min() >= 0.1
    assert np.linalg.matrix_rank(model.tensors["out.weight"], 1e-4) == 58
    tensors = {name: torch.from_numpy(value) for name, value in model.tensors.items()}
    in_torch = reference_weights(
        tensors, *map(torch.from_numpy, (q, model.embed(good.descriptors), good.side_inputs)), torch
    )
    assert np.isclose(in_torch.numpy(), trusted, atol=1e-4).mean() > 0.99


def test_a_resumed_run_ends_where_an_unbroken_one_does(tmp_path):
    settings, spoilt, steps = displace.Settings(steps=60, seed=3), junk(KNOWN, 0), []

    def interrupt(step, *_):
        if step == 55:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        displace.fit(KNOWN, spoilt, settings, tmp_path / "checkpoint", interrupt)
    resumed = displace.fit(KNOWN, spoilt, settings, tmp_path / "checkpoint", lambda step, *_: steps.append(step))
    unbroken = displace.fit(KNOWN, spoilt, settings)
    assert steps == list(range(51, 61))
    assert all(np.array_equal(resumed.tensors[name], value) for name, value in unbroken.tensors.items())
    with pytest.raises(ModelError, match="other data or settings"):
        displace.fit(KNOWN, spoilt, replace(settings, seed=4), tmp_path / "checkpoint")
