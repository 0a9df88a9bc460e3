"""Which edits of a user's files change the digest of their method."""

import ast
import sys
from pathlib import Path

import pytest

from search_spaces.catalogue import USER_SWEEP, find_sweep
from study.planning.format_1_digest import format_1_digest
from study.planning.user_code import method_digest, user_modules
from tests.stores.archives import unpack
from trainables.methods import AVAE
from trainables.syntax import canonical

FILES = {
    "parts/__init__.py": "from .level import level\n",
    "parts/level.py": "from .base import LEVEL\ndef level():\n    return LEVEL\n",
    "parts/base.py": "LEVEL = 3.0\nSEEDS = 4\n",
    "late.py": "OFFSET = 1.5\nUNUSED = 7\n",
    "starred.py": "FACTOR = 2.5\nEPOCHS = 11\n",
    "grids.py": "RATES = [0.001]\ndef halves(count):\n    found = []\n    found.append(count / 2)\n    return found\n",
    "mine.py": '''"""A sweep."""
from dataclasses import dataclass, replace
import torch
import grids
import parts.base
from starred import *
from search_spaces import Scale, Sweep
from trainables.methods import AVAE

WEIGHT = 0.25
TERMS = {"a": 10}
RHOS = [0.5, 0.9]
RHOS.append(0.95)
RHOS += grids.halves(1)
scale = Scale(seeds=parts.base.SEEDS, settings={"epochs": EPOCHS})
SCALES = {"quick": scale}
SCALES["paper"] = replace(scale, trials=5)
print(RHOS)

def helper(x):
    return torch.tanh(x) * parts.level() * FACTOR

def plot():
    return "a plot"

class Parent(AVAE, abstract=True):
    depth = 21

class KLSweep(Parent):
    """A heavier term."""

    @dataclass(frozen=True, kw_only=True)
    class Config(AVAE.Config):
        power: float = 1.25
        """Its exponent."""

    def loss(self, batch):
        from late import OFFSET
        scale = WEIGHT * TERMS["a"]  # a local
        return {"loss": helper(batch["x"]).mean() * scale + OFFSET}

def make(share):
    class Made(AVAE):
        def loss(self, batch):
            return {"loss": share * 31}
    return Made

# MORE
sweep = Sweep(question="?", method=KLSweep, axis={"rho": RHOS}, nuisance={"lr": grids.RATES}, scales=SCALES)

if __name__ == "__main__":
    plot()
''',
}


@pytest.fixture
def methods_of(monkeypatch):
    """Imports a sweep file as a new launch would."""
    before = set(sys.modules)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    path = list(sys.path)

    def forget():
        for name in sys.modules.keys() - before:
            if name.partition(".")[0] in {USER_SWEEP, *(Path(file).parts[0].removesuffix(".py") for file in FILES)}:
                del sys.modules[name]

    def load(file):
        forget()
        monkeypatch.setattr(sys, "path", list(path))
        return find_sweep(str(file))[1].members

    yield load
    forget()


@pytest.fixture
def write(tmp_path_factory, monkeypatch):
    """Writes the files, with each text of `edits` replaced, in a new working folder. Returns the sweep file."""

    def written(*edits):
        folder, files = tmp_path_factory.mktemp("project"), FILES
        for old, new in edits:
            assert sum(source.count(old) for source in files.values()) == 1, old
            files = {name: source.replace(old, new) for name, source in files.items()}
        (folder / "parts").mkdir()
        for name, source in files.items():
            (folder / name).write_text(source)
        monkeypatch.chdir(folder)
        return folder / "mine.py"

    return written


@pytest.mark.parametrize(
    "edit",
    [
        (".mean()", ".sum()"),
        ("0.25", "0.5"),
        ("1.25", "2.0"),
        ("depth = 21", "depth = 22"),
        ("torch.tanh", "torch.sin"),
        ("LEVEL = 3.0", "LEVEL = 4.0"),
        ("OFFSET = 1.5", "OFFSET = 2"),
        ("FACTOR = 2.5", "FACTOR = 2"),
        ("import torch", "import numpy as torch"),
        ("# MORE", "WEIGHT *= 2"),
        ("# MORE", "if RHOS:\n    WEIGHT = 2"),
    ],
    ids=str,
)
def test_an_edit_of_what_the_method_runs_changes_it(edit, write, methods_of):
    assert method_digest(methods_of(write())) != method_digest(methods_of(write(edit)))


@pytest.mark.parametrize(
    "code",
    [
        "KLSweep.loss = lambda self, batch: VALUE",
        "for cls in [KLSweep]:\n    cls.depth = VALUE",
        "setattr(KLSweep, 'depth', VALUE)",
        "TERMS['a'] = VALUE",
        "TERMS.update(a=VALUE)",
        "same = TERMS\nsame['a'] = VALUE",
        "parts.base.LEVEL = VALUE",
        "def tune(to):\n    global WEIGHT\n    WEIGHT = to\n    return [0.5]\nRHOS = tune(VALUE)",
        "def term(f):\n    TERMS['a'] = f()\n@term\ndef a():\n    return VALUE",
        "class Base:\n    def __init_subclass__(cls):\n        TERMS['a'] = cls.a\nclass A(Base):\n    a = VALUE",
        "OTHER = VALUE\ndef helper(x):\n    return globals()['OTHER']",
        "def helper(x):\n    return getattr(grids, 'RATES')\ngrids.RATES.append(VALUE)",
        "torch.set_printoptions(precision=4 + 0 * VALUE)",
        "was = torch.is_tensor(VALUE)",
        "import os\nos.environ['NO_SUCH_VARIABLE'] = 'VALUE'\ndel os.environ['NO_SUCH_VARIABLE']",
        "KLSweep = make(VALUE)",
        "(KLSweep,) = map(make, [VALUE])",
        "Typed = type('Other', (AVAE,), {'depth': VALUE})\nKLSweep = Typed",
    ],
)
def test_a_statement_that_changes_the_method_or_a_library_is_covered(code, write, methods_of):
    first, second = (method_digest(methods_of(write(("# MORE", code.replace("VALUE", value))))) for value in "12")
    assert first != second


def test_a_factory_called_inside_the_sweep_is_covered_without_the_axis(write, methods_of):
    made = ("method=KLSweep", "method=make(0.125)")
    digest = method_digest(methods_of(write(made)))
    assert digest != method_digest(methods_of(write(made, ("0.125", "0.75"))))
    assert digest != method_digest(methods_of(write(made, ("* 31", "* 32"))))
    assert digest == method_digest(methods_of(write(made, ('"rho": RHOS', '"rho": [0.1]'))))


@pytest.mark.parametrize(
    "edit",
    [
        ("# a local", "# another comment\n"),
        ("A heavier term.", "Other words."),
        ('"""Its exponent."""', ""),
        ("A sweep.", "My sweep."),
        ('WEIGHT * TERMS["a"]', "(\n WEIGHT*TERMS['a'])"),
        ('question="?"', 'question="Why?"'),
        ("[0.5, 0.9]", "[0.5, 0.9, 0.99]"),
        ("0.95", "0.96"),
        ("count / 2", "count / 3"),
        ("[0.001]", "[0.001, 0.002]"),
        ("SEEDS = 4", "SEEDS = 5"),
        ("EPOCHS = 11", "EPOCHS = 12"),
        ("UNUSED = 7", "UNUSED = 8"),
        ("trials=5", "trials=6"),
        ("a plot", "another plot"),
        ("    plot()", "    print(plot())"),
        ("* 31", "* 32"),
        ("import torch\nimport grids", "import grids, torch"),
        ("dataclass, replace", "dataclass, field, replace"),
        ("# MORE", "import numpy as np\nRHOS = np.linspace(0.1, 0.9, 5).tolist()"),
        ("# MORE", "class Another(KLSweep):\n    depth = 3"),
    ],
    ids=str,
)
def test_an_edit_of_anything_else_leaves_it(edit, write, methods_of):
    assert method_digest(methods_of(write())) == method_digest(methods_of(write(edit)))


def test_the_working_folder_and_the_files_name_leave_it(write, methods_of, tmp_path, monkeypatch):
    file = write()
    digest = method_digest(methods_of(file))
    monkeypatch.chdir(tmp_path)
    assert method_digest(methods_of(file.rename(file.with_name("renamed.py")))) == digest


def test_fields_that_a_later_python_adds_leave_it():
    tree = ast.parse("def f(x):\n    return f'{x:>{x}}'")
    before, function = canonical(tree), tree.body[0]
    function._fields, function.type_params = (*function._fields, "type_params"), []
    function.body[0].value.values[0].format_spec.values.append(ast.Constant(""))
    assert canonical(tree) == before


def test_workers_get_what_was_imported_but_no_library_that_a_neighbour_is_named_after(write, methods_of):
    file = write(("# MORE", "__import__('late')"), ("from late import OFFSET", "OFFSET = 1"))
    file.with_name("torch.py").touch()
    names = {module.__name__ for module in user_modules(methods_of(file))}
    assert names == {USER_SWEEP, "parts", "parts.base", "parts.level", "late", "starred", "grids"}


def test_built_in_methods_have_none():
    assert (method_digest([AVAE]), format_1_digest([AVAE]), user_modules([AVAE])) == (None, None, [])


def test_the_rule_of_format_1_recognises_the_stored_code(methods_of, tmp_path, monkeypatch):
    log = (unpack("own-method", tmp_path) / "log.jsonl").read_text()
    monkeypatch.chdir(tmp_path)
    file = tmp_path / "kl.py"
    assert f'"source of the method": "{format_1_digest(methods_of(file))}"' in log
    file.write_text(file.read_text().replace("EXTRA_WEIGHT = 0.5", "EXTRA_WEIGHT = 2"))
    assert format_1_digest(methods_of(file)) not in log
