"""Why trials failed, in a line."""

import re
from collections import defaultdict
from pathlib import PurePath

from study.analysis.table import About, Row, Table

HEADER = "Traceback (most recent call last):"
OUTPUT_NOTE = "The trial's output is in "
LONGEST_MESSAGE = 240
COMMONEST_CAUSES, MOST_CAUSES = 3, 8


def failures_in_words(table: Table) -> str | None:
    """The commonest causes, and that of any baseline with nothing but failures, which the answer then lacks."""
    failed = [row for row in table.rows if row["state"] == "failed"]
    if not failed:
        return None
    by_cause = defaultdict(list)
    for row in failed:
        by_cause[cause(row, table.about)].append(row)
    commonest, *others = sorted(by_cause.values(), key=len, reverse=True)
    sentences = [
        f"{len(failed)} of {len(table.rows)} trials failed ({_explained(commonest[0], table.about)}); "
        "launching again retries them."
    ]
    working = {row["arm"] for row in table.rows if row["state"] not in ("failed", "unfinished")}
    broken = {row["arm"]: row for row in reversed(failed) if row["baseline"] and row["arm"] not in working}
    others = [rows for rows in others if not all(row["arm"] in broken for row in rows)]
    for rows in others[: COMMONEST_CAUSES - 1]:
        sentences.append(f"Of those, {len(rows)} had another cause ({_explained(rows[0], table.about)}).")
    for arm in sorted(broken)[: MOST_CAUSES - COMMONEST_CAUSES]:
        sentences.append(f"Every trial of the baseline {arm} failed ({_explained(broken[arm], table.about)}).")
    return " ".join(sentences)


def cause(row: Row, about: About) -> str:
    return located_message(row["error"], about.options["sweep"], about.sweep_file)


def located_message(error: str, sweep: str, sweep_file: str | None) -> str:
    """An error's message, after the last line that it came through in the user's file or in one beside it."""
    for file, line in reversed(re.findall(r'^  File "(.*)", (line \d+)', error, re.M)):
        if sweep_file and PurePath(file).parent == PurePath(sweep_file).parent:
            return f"{sweep if file == sweep_file else PurePath(file).name}, {line}: {message(error)}"
    return message(error)


def message(error: str) -> str:
    """The type and the head of the last exception in a traceback."""
    lines = error.splitlines()
    start = max((number + 1 for number, line in enumerate(lines) if line == HEADER), default=0)
    while start < len(lines) - 1 and lines[start].startswith(" "):
        start += 1
    head, *rest = [line.strip() for line in lines[start:] if line.strip()] or [""]
    if head.endswith(":") and rest and not rest[0].startswith(OUTPUT_NOTE):  # It only introduces the next line.
        head = f"{head} {rest[0]}"
    return head if len(head) <= LONGEST_MESSAGE else f"{head[:LONGEST_MESSAGE]}..."


def with_output_named(error: str, file: str) -> str:
    return f"{error.rstrip()}\n{OUTPUT_NOTE}{file}"


def _explained(row: Row, about: About) -> str:
    """Trials that an earlier release recorded have no output file."""
    last = row["error"].rpartition("\n")[2]
    if last.startswith(OUTPUT_NOTE):
        return f"{cause(row, about)}; see {last.removeprefix(OUTPUT_NOTE)}"
    return cause(row, about)
