"""Caches that datasets can share."""

from __future__ import annotations

from typing import Any

from pennon import _pennon
from pennon._arguments import Extras, at_least

_EXTRAS = Extras(unbuilt="index_cache_backend metadata_cache_backend store_registry")


class Session:
    """Keeps the metadata and indices of any tables that are opened with `session=`; never rows.

    Pennon has one budget for both: the sum of the sizes given, or 512 MiB. A session pickles as an
    empty one of that size.
    """

    def __init__(
        self,
        index_cache_size_bytes: int | None = None,
        metadata_cache_size_bytes: int | None = None,
        **options: Any,
    ) -> None:
        _EXTRAS.check("Session", options)
        at_least(0, index_cache_size_bytes=index_cache_size_bytes)
        at_least(0, metadata_cache_size_bytes=metadata_cache_size_bytes)
        sizes = [n for n in (index_cache_size_bytes, metadata_cache_size_bytes) if n is not None]
        self._native = _pennon.Session(sum(sizes) if sizes else None)

    @classmethod
    def _of(cls, native: _pennon.Session) -> Session:
        session = cls.__new__(cls)
        session._native = native
        return session

    def size_bytes(self) -> int:
        """Roughly what it holds now."""
        return self._native.size_bytes()

    def is_same_as(self, other: Session) -> bool:
        return self._native.is_same_as(other._native)

    def __reduce__(self) -> tuple[Any, ...]:
        return Session, (self._native.budget,)

    def __repr__(self) -> str:
        return f"Session(size_bytes={self.size_bytes()}, budget={self._native.budget})"


def native_session(session: object) -> _pennon.Session | None:
    """pylance's own sessions only tune pylance, and are left aside."""
    if isinstance(session, Session):
        return session._native
    if session is not None and type(session).__name__ != "_Session":
        raise TypeError(f"session must be a pennon.Session, not {type(session).__name__}")
    return None
