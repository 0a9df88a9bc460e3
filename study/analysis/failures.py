"""Why trials failed, in a line."""

import re
from collections import Counter

from study.analysis.table import About, Row, Table


def failures_in_words(table: Table) -> str | None:
    failed = Counter(cause(row, table.about) for row in table.rows if row["state"] == "failed")
    if not failed:
        return None
    commonest = failed.most_common(1)[0][0]
    return f"{failed.total()} of {len(table.rows)} trials failed ({commonest}); launching again retries them."


def cause(row: Row, about: About) -> str:
    """An error's message, after the line of the user's file that it came through."""
    lines = row["error"].strip().splitlines()
    frames = [number for number, line in enumerate(lines) if line.startswith(" ")]
    message = lines[min(frames[-1] + 1, len(lines) - 1)] if frames else lines[-1]
    own = re.findall(rf'File "{re.escape(about.sweep_file or "?")}", (line \d+)', row["error"])
    return f"{about.options['sweep']}, {own[-1]}: {message}" if own else message
