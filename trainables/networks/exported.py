"""A model that `torch.export.save` wrote, read without running anything from the file.

`torch.export.load` unpickles weights and sample inputs, evaluates shape expressions and guards, and loads compiled
libraries, so a file can run code through it. This reads the graph's JSON and the raw weights, and calls only ATen's
operators.
"""

import io
import json
import operator
import re
import zipfile
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from trainables.errors import BadInput

DTYPES = {
    **{1: torch.uint8, 2: torch.int8, 3: torch.int16, 4: torch.int32, 5: torch.int64},
    **{6: torch.float16, 7: torch.float32, 8: torch.float64, 10: torch.complex64, 12: torch.bool, 13: torch.bfloat16},
}
ENUMS: dict[str, dict[int, Any]] = {
    "as_scalar_type": DTYPES,
    "as_layout": {7: torch.strided},
    "as_memory_format": {1: torch.contiguous_format, 2: torch.channels_last, 4: torch.preserve_format},
}
LITERALS = ("as_int", "as_ints", "as_bool", "as_bools")
LISTS = ("as_sym_ints", "as_sym_floats", "as_sym_bools", "as_optional_tensors")
WRAPPERS = ("as_sym_int", "as_sym_float", "as_sym_bool", "as_optional_tensor")
ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "neg", "eq", "ne", "lt", "le", "gt", "ge")
ON_SIZES: dict[str, Callable[..., Any]] = {
    **{f"_operator.{name}": getattr(operator, name) for name in ARITHMETIC},
    **{"torch.sym_max": max, "torch.sym_min": min, "torch.sym_float": float},
}
ON_FILES = ("from_file", "save")
ASSERTIONS = ("torch.ops.aten._assert", "torch.ops.aten.sym_constrain_range")
KEYWORD = 2
HOW_TO_EXPORT = (
    "program = torch.export.export(model.eval(), (torch.rand(2, C, H, W),), "
    'dynamic_shapes=[{0: torch.export.Dim.AUTO}]); torch.export.save(program, "model.pt2")'
)


class Name(NamedTuple):
    """It stands for a value of the graph."""

    text: str


DEVICE = Name("the device")


class Node(NamedTuple):
    function: Callable[..., Any]
    arguments: list[Any]
    keywords: dict[str, Any]
    results: Any
    last_read: list[str]
    """The values that no later node reads."""


class ExportedModel(nn.Module):
    """It takes a batch of any size, whatever size it was exported with."""

    def __init__(self, content: bytes, name: str) -> None:
        super().__init__()
        try:
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                self._read(archive)
        except BadInput as error:
            raise BadInput(f"{name} {error}") from error
        except (zipfile.BadZipFile, LookupError, ValueError, TypeError, AttributeError, RuntimeError) as error:
            raise BadInput(f"{name} is no model that torch.export.save wrote; to write one: {HOW_TO_EXPORT}") from error

    def _read(self, archive: zipfile.ZipFile) -> None:
        (path,) = [name for name in archive.namelist() if name.endswith("/models/model.json")]
        program = json.loads(archive.read(path))["graph_module"]
        graph, tensors = program["graph"], _tensors(archive, path.removesuffix("models/model.json"))
        self.weights: list[str] = []
        inputs = []
        for specification in program["signature"]["input_specs"]:
            ((kind, found),) = specification.items()
            if kind == "user_input":
                inputs.append(_argument(found["arg"]))
            elif kind != "constant_input":
                self.register_buffer(f"weight_{len(self.weights)}", tensors[found[f"{kind}_name"]])
                self.weights.append(found["arg"]["name"])
        outputs = [found for each in program["signature"]["output_specs"] for found in each.items()]
        if len(inputs) != 1 or [kind for kind, _ in outputs] != ["user_output"]:
            raise BadInput("must take one batch of images, give one tensor of logits, and be exported in eval mode")
        self.input, self.output = inputs[0].text, _argument(outputs[0][1]["arg"]).text
        batch, *sides = graph["tensor_values"][self.input]["sizes"]
        self.batch: int | None = batch.get("as_int")
        self.shape = tuple((side["as_expr"]["hint"] if "as_expr" in side else side)["as_int"] for side in sides)
        self.nodes = _nodes(graph["nodes"], self.output)

    def forward(self, x: Tensor) -> Tensor:
        if self.batch in (None, len(x)):
            return self._run(x)
        padded = torch.cat([x, x.new_zeros(-len(x) % self.batch, *x.shape[1:])])
        return torch.vmap(self._run, randomness="different")(padded.unflatten(0, (-1, self.batch))).flatten(0, 1)[
            : len(x)
        ]

    def _run(self, x: Tensor) -> Tensor:
        values: dict[str, Any] = dict(zip(self.weights, self.buffers(), strict=True))
        values |= {self.input: x.clone(), DEVICE.text: x.device}  # A graph may change its input in place.

        def read(argument: Any) -> Any:
            if isinstance(argument, Name):
                return values[argument.text]
            return list(map(read, argument)) if isinstance(argument, list) else argument

        def keep(names: Any, result: Any) -> None:
            if isinstance(names, Name):
                values[names.text] = result
            elif names:
                for name, part in zip(names, result, strict=True):
                    keep(name, part)

        for node in self.nodes:
            keywords = {key: read(argument) for key, argument in node.keywords.items()}
            keep(node.results, node.function(*read(node.arguments), **keywords))
            for name in node.last_read:
                del values[name]
        return values[self.output]


def _tensors(archive: zipfile.ZipFile, root: str) -> dict[str, Tensor]:
    tensors = {}
    for kind in ("weights", "constants"):
        folder = f"{root}data/{kind}/"
        for name, entry in json.loads(archive.read(f"{folder}model_{kind}_config.json"))["config"].items():
            if entry["use_pickle"]:
                raise BadInput(f"holds {name!r} as a pickle, which could run code; export it with plain tensors")
            about, content = entry["tensor_meta"], bytearray(archive.read(folder + entry["path_name"]))
            sizes, strides = ([size["as_int"] for size in about[key]] for key in ("sizes", "strides"))
            storage = torch.frombuffer(content or bytearray(8), dtype=DTYPES[about["dtype"]])
            tensors[name] = storage.as_strided(sizes, strides, about["storage_offset"]["as_int"]).clone()
    return tensors


def _nodes(stored: list[dict[str, Any]], output: str) -> list[Node]:
    nodes, read_later = [], {output, DEVICE.text}
    for node in reversed([node for node in stored if not node["target"].startswith(ASSERTIONS)]):
        function = _function(node["target"])
        given = [(each["name"], each["kind"], _argument(each["arg"])) for each in node["inputs"]]
        arguments = [argument for _, kind, argument in given if kind != KEYWORD]
        keywords = {name: argument for name, kind, argument in given if kind == KEYWORD}
        results = [_argument(result) for result in node["outputs"]]
        read = _names([argument for *_, argument in given])
        nodes.append(
            Node(function, arguments, keywords, results[0] if len(results) == 1 else results, [*read - read_later])
        )
        read_later |= read
    return nodes[::-1]


def _names(argument: Any) -> set[str]:
    if isinstance(argument, list):
        return {name for item in argument for name in _names(item)}
    return {argument.text} if isinstance(argument, Name) else set()


def _function(target: str) -> Callable[..., Any]:
    if target in ON_SIZES:
        return ON_SIZES[target]
    if found := re.fullmatch(r"torch\.ops\.aten\.(\w+)\.(\w+)", target):
        packet = getattr(torch.ops.aten, found[1], None)
        if found[1] not in ON_FILES and isinstance(packet, type(torch.ops.aten.add)) and found[2] in packet.overloads():
            return getattr(packet, found[2])
    raise BadInput(f"calls {target!r:.100}, which is no plain operator; audit the module from Python instead")


def _argument(stored: dict[str, Any]) -> Any:
    ((kind, value),) = stored.items()
    if kind in ENUMS:
        return ENUMS[kind][value]
    if kind in LITERALS:
        return value
    if kind in WRAPPERS:
        return _argument(value)
    if kind in LISTS:
        return list(map(_argument, value))
    match kind:
        case "as_tensor":
            return Name(value["name"])
        case "as_tensors":
            return [Name(tensor["name"]) for tensor in value]
        case "as_name":
            return Name(value)
        case "as_device":
            return DEVICE
        case "as_none":
            return None
        case "as_float":  # An infinity is stored as text.
            return float(value)
        case "as_floats":
            return list(map(float, value))
        case "as_string" if re.fullmatch(r"[\w ,.>-]*", value):  # a mode or an einsum's equation, and no path
            return value
    raise BadInput(f"has an argument of the kind {kind!r:.50}, which is not read; audit the module from Python instead")
