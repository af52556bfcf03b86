"""Sources and options, as the native module takes them."""

import os
from collections.abc import Iterable

File = str | os.PathLike[str]
Code = bytes | File
"""The contents or the path of a code object, bundle, program or library, or the path of assembly."""
Text = str | os.PathLike[str]
"""Assembly itself, or a `pathlib.Path` to it."""

Source = tuple[File, bytes | None]


def code_source(code: Code) -> Source:
    return (code, None) if isinstance(code, str | os.PathLike) else ("<bytes>", bytes(code))


def text_source(text: Text) -> Source:
    return ("<text>.s", text.encode()) if isinstance(text, str) else (text, None)


def words(**options: object) -> list[str]:
    """A command line. A tuple is one option's numbers, and a list repeats its option."""

    def spell(name: str, value: object) -> Iterable[str]:
        flag = "--" + name.rstrip("_").replace("_", "-")
        if isinstance(value, list):
            return (word for item in value for word in spell(name, item))
        if isinstance(value, tuple):
            value = ",".join(map(str, value))
        return [] if value is None or value is False else [flag if value is True else f"{flag}={value}"]

    return [word for name, value in options.items() for word in spell(name, value)]


def listed(items: str | Iterable[object]) -> list[object]:
    """One name may stand for a list of one."""
    return [items] if isinstance(items, str | os.PathLike) else list(items)
