"""Descriptions in MLflow, which hold our text and the user's side by side."""

import re
from collections.abc import Mapping

NOTE = "mlflow.note.content"
OUR_PART = "generated_description"
"""The tag that remembers which part of a description we wrote."""
MOST_CHARACTERS = 8000
"""MLflow silently cuts a run's description here."""

_OPENING = r"(?:(?:Best|Leader so far) \(\S+ scale, |No answer: no configuration)"
BEFORE_THE_TAG = re.compile(
    rf"{_OPENING}[^\n]* \[The verdict\]\([^)]*\)"
    rf"|{_OPENING}.*?\[The report\]\([^)]*\)(?:\n\n!\[The answer as a figure\]\([^)]*\))?",
    re.DOTALL,
)
"""Our part, as the first release wrote it in an experiment's or a summary's description."""


def as_markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>!#|~&])", r"\\\1", text)


def our_part(tags: Mapping[str, str]) -> str:
    if OUR_PART in tags:
        return tags[OUR_PART]
    found = BEFORE_THE_TAG.search(tags.get(NOTE, ""))
    return found[0] if found else ""


def described(tags: Mapping[str, str], ours: str) -> dict[str, str]:
    """The tags that put `ours` in place of our earlier text, and keep what the user wrote around or within it."""
    description, earlier = tags.get(NOTE, ""), our_part(tags)
    if earlier and earlier in description:
        before, _, after = description.partition(earlier)
    else:
        our_lines = set(earlier.splitlines()) - {""}
        theirs = "\n".join(line for line in description.splitlines() if line not in our_lines).strip()
        before, after = "", f"\n\n{theirs}" if theirs else ""
    ours = ours[: max(0, MOST_CHARACTERS - len(before) - len(after))]
    return {NOTE: before + ours + after, OUR_PART: ours}
