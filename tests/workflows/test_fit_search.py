from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ossicle import api
from ossicle.models.loading import load_network
from ossicle.models.store import StoredModel, find_model
from ossicle.reporting.fit import Candidate
from ossicle.reporting.report import Limit
from ossicle.workflows.build import Build
from ossicle.workflows.fit import Fitter, Teaching
from ossicle.workflows.fit_search import Goal, distinct_ratios, least_pruning
from ossicle.workflows.loading import stored_model
from ossicle.workflows.spec import ModelSpec

RATIOS = [percent / 100 for percent in range(91)]


def costing(ratio, cost, allowed, trained=False):
    limit = Limit(
        name="flash", source="budget", value=cost, limit=allowed, unit="bytes", passed=cost <= allowed
    )
    return Candidate(model="m", prune=ratio, trained=trained, flash_bytes=cost, limits=[limit])


@given(st.integers(50, 1100), st.integers(1, 8))
def test_the_search_agrees_with_trying_every_ratio(allowed, tile):
    def cost(ratio):
        channels = round(100 * (1 - ratio))
        return 10 * -(-channels // tile) * tile + 3 * bool(channels % tile)

    measure = cache(lambda ratio: costing(ratio, cost(ratio), allowed))
    least = next((ratio for ratio in RATIOS if cost(ratio) <= allowed), None)
    assert least_pruning(RATIOS, [0.0, 0.4], measure) == (least if cost(0.9) <= allowed else None)
    assert measure.cache_info().currsize <= 20


def test_each_ratio_tried_gives_other_widths():
    stored = find_model("duet-tiny")
    ratios = distinct_ratios(stored, stored.trained_ratios())
    widths = [tuple(load_network(stored, ratio, timing_only=True).widths().values()) for ratio in RATIOS]
    assert {0, 0.4} <= set(ratios)
    assert sorted(widths[RATIOS.index(ratio)] for ratio in ratios) == sorted(set(widths))


def test_a_model_that_outgrew_its_stand_in_is_pruned_further(tmp_path, monkeypatch):
    class Tuner:
        speakers, basis = list("p"), ""

        def prune(self, folder, ratio):
            tuned.append(ratio)
            find_model(folder).weights_path(ratio).touch()

    def measure(goal, stored, ratio):
        trained = stored.has_weights(ratio)
        return costing(ratio, round(1000 * (1 - ratio)) + 80 * trained, 500, trained)

    tuned = []
    monkeypatch.setattr(Goal, "measure", measure)
    fitter = Fitter(ModelSpec("duet"), Goal(api.Site.choose(), api.Budget()), tmp_path)
    found = fitter.run(Teaching(Tuner(), lambda stored, ratio: {"pesq": 1 + ratio}))
    assert tuned == [0.5, 0.58]
    assert found.chosen.prune == find_model(tmp_path).ratio(None) == 0.58


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["model.onnx"], "cannot be pruned"),
        (["duet", "--load", "a quarter"], "not a percentage"),
        (["duet", "--clock", "64MHz"], "--core"),
        (["duet", "--steps", "5"], "go with --data"),
        (["duet", "--core", "cortex-m55", "--load", "25%"], "only instructions"),
    ],
)
def test_bad_input_is_refused_and_writes_nothing(ossicle, tmp_path, arguments, cause):
    code, _, errors = ossicle("fit", *arguments, "--out", tmp_path / "out")
    assert code == 2 and cause in errors and len(errors.splitlines()) == 1
    assert not (tmp_path / "out").exists()


def test_a_stand_in_is_no_smaller_than_the_trained_model(tmp_path):
    """This model's two GRUs have one shape, and after training two number formats."""
    shipped = find_model("launet-v2")
    trained, stand_in = (
        Build(stored_model(stored, timing_only=True)).firmware(tmp_path).memory
        for stored in (shipped, StoredModel(shipped.recipe, None))
    )
    assert all(-100 < stand_in[memory] - used < 3000 for memory, used in trained.items())
