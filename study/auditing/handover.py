"""Handing a caller's module and data to `study.evaluate`, through a pipe. No file is unpickled."""

import copy
import inspect
import sys
import sysconfig
from dataclasses import dataclass
from functools import partial
from hashlib import sha256
from typing import Any

import cloudpickle
import torch
from torch import nn

from study.auditing.models import Model
from trainables.errors import BadInput

INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


@dataclass(frozen=True)
class Handover:
    name: str
    model: Model
    data: Any


def handed_over(module: nn.Module, data: Any) -> bytes:
    if not isinstance(module, nn.Module):
        raise BadInput(f"the model must be an nn.Module, and is {type(module).__name__}")
    module = copy.deepcopy(module).cpu().eval()
    # Workers cannot import the caller's own files.
    defining = {sys.modules.get(cls.__module__) for part in module.modules() for cls in type(part).__mro__}
    files = {found: getattr(found, "__file__", None) or INSTALLED[0] for found in defining if found}
    own = [found for found, file in files.items() if not file.startswith(INSTALLED)]
    own = [found for found in own if found.__name__.partition(".")[0] != "trainables"]
    for found in own:
        cloudpickle.register_pickle_by_value(found)
    try:
        model = Model(_digest(module), partial(cloudpickle.loads, cloudpickle.dumps(module)))
        return cloudpickle.dumps(Handover(type(module).__name__, model, data))
    except (TypeError, cloudpickle.pickle.PicklingError) as error:
        raise BadInput(f"the model or the data cannot be sent to another process ({error})") from error
    finally:
        for found in own:
            cloudpickle.unregister_pickle_by_value(found)


def _digest(module: nn.Module) -> str:
    """Return a digest of the weights, the attributes and the methods' code. A pickle differs from run to run."""
    digest = sha256()
    for name, part in module.named_modules():
        own = {**vars(part), **part._parameters, **part._buffers}
        for key, value in sorted(own.items()):
            if isinstance(value, torch.Tensor):
                digest.update(value.detach().contiguous().flatten().view(torch.uint8).numpy().data)
            elif not key.startswith("_") or key.endswith("hooks"):
                digest.update(f"{name} {key} {value!r}".encode())
        for _, function in inspect.getmembers_static(type(part), inspect.isfunction):
            code = function.__code__
            constants = [constant for constant in code.co_consts if not inspect.iscode(constant)]
            digest.update(code.co_code + repr((code.co_names, constants)).encode())
    return digest.hexdigest()
