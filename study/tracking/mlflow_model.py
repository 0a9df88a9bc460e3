"""A checkpoint as an MLflow model: a traced graph that loads without this package and without pickle."""

import logging
import os
import tempfile
import warnings
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path

import numpy as np
import torch

from study.storage.store import MLFLOW_ENVIRONMENT
from trainables.checkpoint import classifier_from
from trainables.method import Method


def export_model(checkpoint: Path, methods: Mapping[str, type[Method]], folder: Path) -> None:
    """`folder` appears whole or not at all, and only if the graph gives the checkpoint's logits."""
    os.environ.update(MLFLOW_ENVIRONMENT)
    import mlflow.pytorch
    from mlflow.models import ModelSignature
    from mlflow.types import Schema, TensorSpec

    logging.getLogger("mlflow").setLevel(logging.ERROR)
    model = classifier_from(checkpoint.read_bytes(), methods).requires_grad_(False)
    model.to(memory_format=torch.contiguous_format)
    x = torch.rand(5, *model.method.shape, generator=torch.Generator().manual_seed(0))
    inputs, outputs = (
        Schema([TensorSpec(np.dtype(np.float32), (-1, *shape))]) for shape in (x.shape[1:], model.bias.shape)
    )
    folder.parent.mkdir(exist_ok=True)
    with (
        tempfile.TemporaryDirectory(".partial", ".", folder.parent) as scratch,
        warnings.catch_warnings(action="ignore"),
    ):
        saved = Path(scratch, "model")
        mlflow.pytorch.save_model(
            model,
            saved,
            signature=ModelSignature(inputs, outputs),
            input_example=x[:2].numpy(),  # one row would fix the batch size
            pip_requirements=[f"torch=={version('torch').partition('+')[0]}"],  # inferring them takes 15 s
            serialization_format="pt2",
        )
        graph = torch.export.load(saved / "data/model.pt2").module()
        for batch in (x, x[:1]):
            torch.testing.assert_close(graph(batch), model(batch), rtol=1e-3, atol=1e-3)
        saved.rename(folder)
