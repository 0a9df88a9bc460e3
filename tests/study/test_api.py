"""Launching and opening studies from Python, and in optuna-dashboard."""

import pyarrow.parquet as pq
import pytest
import torch
from optuna_dashboard import wsgi
from optuna_dashboard._storage_url import get_storage
from werkzeug.test import Client

import study
import trainables
from trainables.errors import BadInput


def test_a_finished_study_opens_with_its_table_verdict_and_model(smoke):
    opened, x = study.open_study(smoke.folder.name, smoke.folder.parent), torch.rand(2, 1, 28, 28)
    assert opened.table.equals(pq.read_table(smoke.answer["results"]).to_pandas())
    assert opened.verdict.sentences == smoke.answer["verdict"]
    assert smoke.answer["verdict"][0] in opened._repr_html_()
    assert opened.best_model()(x).equal(trainables.load(smoke.answer["best"]["checkpoint"])(x))


@pytest.mark.slow
def test_run_sweep_takes_python_values_and_raises_on_bad_ones(tmp_path, capsys):
    options = {"scale": "smoke", "no_confirm": True, "store": tmp_path}
    done = study.run_sweep("sweep_rho", {"rho": [0.6, 0.7], "batch_norm": False, "baselines": "none"}, **options)
    assert done.table[["rho", "batch_norm", "state"]].values.tolist() == [
        [0.6, False, "complete"],
        [0.7, False, "complete"],
    ]
    assert done.report.exists()
    assert "most robust?" in capsys.readouterr().err
    with pytest.raises(BadInput, match=r"^rho=2 is out of range"):
        study.run_sweep("sweep_rho", {"rho": 2}, **options)


def test_optuna_dashboard_opens_the_journal_as_it_is(smoke):
    dashboard = Client(wsgi(get_storage(str(smoke.folder / "optuna.journal"))))
    studies = {
        found["study_name"]: found["study_id"] for found in dashboard.get("/api/studies").json["study_summaries"]
    }
    trials = dashboard.get(f"/api/studies/{studies['sweep_rho-smoke']}").json["trials"]
    assert [trial["values"] for trial in trials] == [
        [row["val/robust_accuracy"]] for row in smoke.rows[:3] if not row["baseline"]
    ]
