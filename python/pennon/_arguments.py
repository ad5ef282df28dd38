"""Arguments that many calls share, and pylance's arguments and calls that Pennon lacks."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NoReturn

from pennon.errors import UnsupportedError

if TYPE_CHECKING:
    from pennon._reading import Reading

Uri = str | os.PathLike[str]


class Extras:
    """The keyword arguments that pylance has for one call, and Pennon does not act on.

    `hints` tune pylance's speed or memory and never change a result, so any value is accepted.
    Those in `unbuilt` are accepted only as `None`. Each other keyword names one that is also
    accepted with the value given, which asks for nothing.
    """

    def __init__(self, *, hints: str = "", unbuilt: str = "", **inert: object) -> None:
        self._hints = frozenset(hints.split())
        self._inert = dict.fromkeys(unbuilt.split()) | inert
        self.names = self._hints | self._inert.keys()

    def check(self, call: str, options: Mapping[str, object]) -> None:
        """Fails unless leaving every one of `options` aside gives what the caller asked for."""
        for name, value in options.items():
            if name in self._hints:
                continue
            if name not in self._inert:
                raise TypeError(f"{call}() got an unexpected keyword argument {name!r}")
            if value is not None and value != self._inert[name]:
                raise UnsupportedError(_lacking(f"{name}= in {call}()"))


def unsupported(feature: str) -> Callable[..., NoReturn]:
    """A method that only says that `feature` is missing."""

    def method(*arguments: object, **options: object) -> NoReturn:
        raise UnsupportedError(_lacking(feature))

    method.__doc__ = _lacking(feature)
    return method


def _lacking(feature: str) -> str:
    return f"Pennon does not support {feature}; pylance can work on the same table"


@contextmanager
def raising(narrow: type[Exception], in_place_of: type[Exception]) -> Iterator[None]:
    """For the calls at which pylance's users catch an exception of a further type."""
    try:
        yield
    except in_place_of as error:
        raise narrow(str(error)) from None


def at_least(least: int, **numbers: float | None) -> None:
    for name, number in numbers.items():
        if number is not None and number < least:
            raise ValueError(f"{name} must be at least {least}, not {number}")


def locate(
    uri: Uri | Reading | None,
    storage_options: Mapping[str, str] | None,
    namespace_client: Any = None,
    table_id: list[str] | None = None,
    mode: str = "read",
) -> tuple[str, dict[str, str]]:
    """Where a table is, and the options that reach it. `mode` is "read" or a mode of writing."""
    options = dict(storage_options or {})
    if uri is not None and namespace_client is None and table_id is None:
        if isinstance(uri, str | os.PathLike):
            return os.fspath(uri), options
        if not hasattr(uri, "_table"):
            raise TypeError(f"uri must be a str, a path or a dataset, not {type(uri).__name__}")
        return uri._table.uri, uri._storage_options | options
    if uri is not None or namespace_client is None or table_id is None:
        raise ValueError("give either uri, or both namespace_client and table_id")
    from pennon.namespace import _locate

    return _locate(namespace_client, table_id, mode, options)
