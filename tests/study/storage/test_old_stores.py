"""Stores that earlier releases wrote. Each has two studies, both with a trial cut off. Never rewrite them."""

import json
import shutil
from pathlib import Path

import pytest
import torch

import study
import trainables
from study.storage.ledger import Ledger
from tests.study.commands import launch

STORES = sorted((Path(__file__).parents[2] / "stores").glob("*.zip"))


@pytest.fixture(params=STORES, ids=lambda path: path.stem)
def expected(request, tmp_path):
    shutil.unpack_archive(request.param, tmp_path)
    return json.loads((tmp_path / "expected.json").read_text())


def test_it_opens_whole(expected, tmp_path):
    for name, facts in expected.items():
        opened = study.open_study(name, tmp_path / "results")
        assert opened.table["val/clean_accuracy"][0] == facts["scores"]["val/clean_accuracy"]
        assert "every arm on the axis has a robust accuracy of 0" in str(opened.verdict)
        assert list(opened.table.state) == ["complete"] * len(facts["logits"]) + ["unfinished"]
        logits = [
            trainables.load(file)(torch.linspace(0, 1, 784).view(1, 1, 28, 28)) for file in opened.table.checkpoint[:-1]
        ]
        torch.testing.assert_close(torch.cat(logits), torch.tensor(facts["logits"]), rtol=1e-3, atol=1e-3)


@pytest.mark.slow
def test_it_resumes_and_extends(expected, tmp_path):
    for name, facts in expected.items():
        before = Ledger(tmp_path / "results" / name).records
        extended = launch(*facts["arguments"], "--seeds", 3, "--audit-size", 0, cwd=tmp_path, status=1)
        assert [record.state for record in extended.ledger.records] == ["complete"] * (len(before) + 1)
        assert extended.ledger.records[: len(before) - 1] == before[:-1]
        extended.assert_mlflow_agrees()
