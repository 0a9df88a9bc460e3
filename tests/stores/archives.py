"""The studies in `format-1/`, and what the release that wrote them found."""

import json
import shutil
from pathlib import Path

FORMAT_1 = Path(__file__).parent / "format-1"
EXPECTED = json.loads((FORMAT_1 / "expected.json").read_text())


def unpack(name, folder):
    """Put the store `results` and the study's input files in `folder`. Returns the study's own folder."""
    shutil.unpack_archive(FORMAT_1 / f"{name}.zip", folder)
    return folder / "results" / name
