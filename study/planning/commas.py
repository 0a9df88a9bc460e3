"""A comma separates the values of a list, but people also type it inside a number and between a network's layers."""

import re
from dataclasses import Field
from typing import Any

from trainables.config import kind
from trainables.errors import BadInput


def refuse_ambiguous(parameter: Field[Any], text: str) -> None:
    """Raise `BadInput` where the text more likely means one value than a list."""
    name = parameter.name
    widths = _single_layers(parameter, text)
    if widths != sorted(set(widths)):
        layers, listed = "x".join(map(str, widths)), ",".join(map(str, sorted(set(widths))))
        raise BadInput(
            f"{name}={text} looks like one network; write {name}={layers} for that, "
            f"or {name}={listed}, in rising order, for networks of one layer"
        )
    if kind(parameter) == "float" and re.fullmatch(r"0,\d*[1-9]([,;] ?0,\d+)*", text):
        decimals = ",".join(f"0.{digits}" for digits in re.findall(r"0,(\d+)", text))
        as_list = f", or {name}=0.0{text[1:]} for two values" if re.fullmatch(r"0,[1-9]\d*", text) else ""
        raise BadInput(f"{name}={text} looks like a decimal comma; write {name}={decimals}{as_list}")


def other_reading(parameter: Field[Any], text: str) -> str | None:
    """For a list that could also be one value: how it is read, and how to write that value."""
    if widths := _single_layers(parameter, text):
        single = "x".join(map(str, widths))
    elif kind(parameter) == "float" and re.fullmatch(r"\d+,\d*[1-9]", text):
        single = text.replace(",", ".")
    elif kind(parameter) == "int" and re.fullmatch(r"\d\d?,\d00", text):
        single = text.replace(",", "")
    else:
        return None
    return f"{parameter.name}={text} is a list of {text.count(',') + 1} values; for one, write {single}"


def _single_layers(parameter: Field[Any], text: str) -> list[int]:
    """The widths in a list of several networks that have one layer each; else empty."""
    if kind(parameter) == "Widths" and re.fullmatch(r"\[?\d{1,9}( ?, ?\d{1,9})+\]?", text):
        return [int(width) for width in re.findall(r"\d+", text)]
    return []
