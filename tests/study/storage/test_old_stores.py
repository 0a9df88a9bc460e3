"""Studies that release 0.1.0 wrote, through `tests/stores/write_format_1.py`. Never rewrite them."""

import json
import sys
from dataclasses import asdict

import pytest
import torch

import study
import trainables
from search_spaces.catalogue import USER_SWEEP, find_sweep
from study.storage.ledger import Ledger
from tests.stores.archives import EXPECTED, unpack
from tests.study.commands import launch, run


@pytest.fixture(autouse=True)
def own_imports(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    sys.modules.pop(USER_SWEEP, None)


def dry_run(name, *more, cwd):
    return run("launch", *EXPECTED[name]["arguments"], *more, "--dry-run", "--json", cwd=cwd)


def extend(name, *more, cwd):
    """Launch the stored study again, and check that it keeps every trial that it had completed."""
    kept = [record for record in Ledger(cwd / "results" / name).records if record.state == "complete"]
    extended = launch(*EXPECTED[name]["arguments"], *more, cwd=cwd)
    assert extended.ledger.records[: len(kept)] == kept
    assert {row["state"] for row in extended.rows} == {"complete"}
    extended.assert_mlflow_agrees()
    return extended


@pytest.mark.parametrize("name", EXPECTED)
def test_it_opens_whole_with_the_same_answer(name, tmp_path):
    facts = EXPECTED[name]
    unpack(name, tmp_path)
    opened = study.open_study(name, tmp_path / "results")
    assert list(opened.table.state) == facts["states"]
    assert opened.verdict.best["trial"] == facts["best"]
    assert {key: opened.verdict.scores[key] for key in facts["scores"]} == pytest.approx(facts["scores"])
    for margin, stored in zip(opened.verdict.margins, facts["margins"], strict=True):
        assert {key: asdict(margin)[key] for key in stored} == pytest.approx(stored)

    if name == "own-method":
        find_sweep(str(tmp_path / "kl.py"))
    shape = torch.Size(facts["image_shape"])
    image = torch.linspace(0, 1, shape.numel()).view(1, *shape)
    checkpoints = opened.table.checkpoint[opened.table.state == "complete"]
    logits = torch.cat([trainables.load(file)(image) for file in checkpoints])
    torch.testing.assert_close(logits, torch.tensor(facts["logits"]), rtol=1e-3, atol=1e-3)


@pytest.mark.slow
def test_a_registered_study_takes_another_confirm_seed(tmp_path):
    unpack("finished", tmp_path)
    extended = extend("finished", "--confirm-seeds", 3, cwd=tmp_path)
    assert [row["stage"] for row in extended.rows] == ["search"] * 2 + ["confirm"] * 6
    extended.assert_serves_its_winner("finished")


@pytest.mark.slow
def test_an_interrupted_study_goes_on_from_its_saved_state(tmp_path):
    stored = Ledger(unpack("interrupted", tmp_path))
    assert stored.resume_state(1).is_file()
    curve = stored.records[1].curve
    resumed = extend("interrupted", cwd=tmp_path)
    assert len(resumed.rows) == 2
    assert resumed.ledger.records[1].curve[: len(curve)] == curve


@pytest.mark.slow
def test_a_range_search_takes_another_trial(tmp_path):
    unpack("range", tmp_path)
    extended = extend("range", "--trials", 4, cwd=tmp_path)
    assert len({row["rho"] for row in extended.rows}) == 4


@pytest.mark.slow
def test_a_study_of_photos_keeps_the_radius_that_was_the_default(tmp_path):
    unpack("photos", tmp_path)
    extended = extend("photos", "--seeds", 2, cwd=tmp_path)
    assert [row["eps"] for row in extended.rows] == [0.1] * 4


@pytest.mark.slow
def test_a_users_method_takes_a_wider_axis_and_then_refuses_a_changed_loss(tmp_path):
    unpack("own-method", tmp_path)
    assert len(extend("own-method", "--seeds", 2, cwd=tmp_path).rows) == 4
    file = tmp_path / "kl.py"
    file.write_text(file.read_text().replace("[0.5, 0.9]", "[0.5, 0.9, 0.99]"))
    widened = dry_run("own-method", cwd=tmp_path)
    assert widened.returncode == 0, widened.stderr
    file.write_text(file.read_text().replace(".mean()", ".sum()"))
    changed = dry_run("own-method", cwd=tmp_path)
    assert (changed.returncode, "method" in changed.stderr) == (2, True), changed.stderr


@pytest.mark.slow
@pytest.mark.parametrize("name", ["extended", "contrastive", "elbo"])
def test_another_seed_is_planned_beside_the_stored_trials(name, tmp_path):
    unpack(name, tmp_path)
    planned = dry_run(name, "--seeds", 2, cwd=tmp_path)
    assert planned.returncode == 0, planned.stderr
    sizes = json.loads(planned.stdout)
    assert (sizes["search_trials"], sizes["trials_left"]) == (4, 2)


@pytest.mark.slow
def test_a_study_whose_data_was_misread_refuses_to_extend(tmp_path):
    log = unpack("misread", tmp_path) / "log.jsonl"
    before = log.read_bytes()
    refused = run("launch", *EXPECTED["misread"]["arguments"], "--seeds", 2, cwd=tmp_path)
    assert refused.returncode == 2, refused.stderr
    assert "read" in refused.stderr.replace("'misread'", "").replace("already", "")
    assert log.read_bytes() == before
