"""The view that MLflow's runs page opens on. Its format is internal to MLflow, so a browser test holds it."""

import json
from typing import Any

from study.storage.ledger import Ledger

KEY = "best-first"
RUN_NAME = "attributes.`Run Name`"
TAG = f"mlflow.sharedViewState.{KEY}"


def is_edited(ledger: Ledger, view: str) -> bool:
    """Whether the user has saved changes over our view."""
    return view != saved_view(ledger)


def saved_view(ledger: Ledger) -> str:
    """Best first, with the varied parameters and the scores as columns, and charts of both."""
    objective = ledger.definition.objective
    names = list(dict.fromkeys([objective.metric, *objective.stated]))
    scores = [f"{split}/{name}" for split in ("val", "test") for name in names]
    if objective.attacked:
        scores.append("test/worst_case_accuracy")
    columns = [*(f"params.`{key}`" for key in ledger.definition.axis), *(f"metrics.`{key}`" for key in scores)]
    columns += [*(f"params.`{key}`" for key in ledger.definition.tuned), "tags.`stage`", "tags.`state`"]
    charts: list[dict[str, Any]] = [
        *(_scatter(key, "PARAM", scores[0]) for key in ledger.definition.axis),
        _scatter(scores[1], "METRIC", scores[0]),
        _line(objective.training_curve),
    ]
    card = {"metricSectionId": "study", "deleted": False, "isGenerated": False, "runsCountToCompare": 100}
    state = {
        "orderByKey": f"metrics.`{scores[0]}`",
        "orderByAsc": not objective.maximised,
        "runsHiddenMode": "SHOW_ALL",
        "selectedColumns": columns,
        "columnOrder": [RUN_NAME, *columns],
        "columnWidths": dict.fromkeys(columns, 110)
        | {key: 190 for key in columns if "metrics" in key}
        | {RUN_NAME: 300},
        "isAccordionReordered": True,
        "compareRunSections": [{"uuid": "study", "name": "Study", "display": True, "isReordered": True, "columns": 2}],
        "compareRunCharts": [card | chart | {"uuid": f"study-{number}"} for number, chart in enumerate(charts)],
    }
    if objective.floors:
        floors = [f"metrics.`val/{name}` >= {floor:f}" for name, floor in objective.floors.items()]
        state["searchFilter"] = " and ".join(floors)
    return json.dumps({"name": "Best first", "createdAt": ledger.created_ms, "state": json.dumps(state)})


def _scatter(key: str, kind: str, metric: str) -> dict[str, Any]:
    return {"type": "SCATTER", "xaxis": {"key": key, "type": kind}, "yaxis": {"key": metric, "type": "METRIC"}}


def _line(metric: str) -> dict[str, Any]:
    scales = {"xAxisKey": "step", "scaleType": "linear", "xAxisScaleType": "linear", "lineSmoothness": 0, "range": {}}
    return {"type": "LINE", "metricKey": metric, "selectedMetricKeys": [metric], **scales}
