"""A stage of the GPU bundle passes only if it has checked something, found it right and met its targets."""

import importlib

import pytest


@pytest.fixture
def stage(source, monkeypatch):
    monkeypatch.syspath_prepend(source / "tests/gpu")
    module = importlib.import_module("stage")
    monkeypatch.setattr(module, "SIMULATED", False)
    return module


@pytest.mark.parametrize(
    ("difference", "ratio", "outcome"),
    [
        (0.5, 4, "PASSED"),
        (0.5, 3.9, "MISSED_TARGET"),
        (0.5, float("nan"), "MISSED_TARGET"),
        (-1.5, 4, "FAILED"),
        (float("nan"), 3, "FAILED"),
        (None, 4, "FAILED"),
    ],
)
def test_the_outcome_follows_values_before_speeds(stage, difference, ratio, outcome):
    verdict = stage.Verdict()
    if difference is not None:
        verdict.within(difference, 1)
    assert ("MISSES" in verdict.against(ratio, 4)) != (ratio == 4)
    assert verdict.outcome().name == outcome


def test_a_simulated_time_is_neither_printed_nor_judged(stage, monkeypatch):
    monkeypatch.setattr(stage, "SIMULATED", True)
    verdict = stage.Verdict()
    verdict.check(True)
    assert verdict.against(0.1, 4) == stage.timed(1.0) == "not timed"
    assert verdict.outcome().name == "PASSED"
