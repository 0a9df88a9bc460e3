"""How we start an MLflow server."""

import sys

from study.base.ports import HOST
from study.storage.store import MLFLOW_ENVIRONMENT

DATABASE_VARIABLE = "MLFLOW_BACKEND_STORE_URI"
SERVER_ENVIRONMENT = MLFLOW_ENVIRONMENT | {
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    "MLFLOW_ENABLE_AI_GATEWAY": "false",
    "MLFLOW_MODEL_CATALOG_URI": "",  # or it fetches a list of language models
}


def server_command(port: int) -> list[str]:
    """The server takes its database from `DATABASE_VARIABLE`, since anyone can read a password in a command line."""
    options = {"--host": HOST, "--port": str(port), "--workers": "1"}
    return [sys.executable, "-m", "mlflow", "server", *(word for option in options.items() for word in option)]
