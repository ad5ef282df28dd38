"""The half of `LanceDataset` that knows of other versions: tags, restoring, cleanup, checks."""

from datetime import datetime, timedelta, timezone
from typing import Any

from pennon._arguments import at_least
from pennon._reading import Reading

Reference = int | str | tuple[None, int | None]

_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)


def reference(version: Reference | None, asof: datetime | str | None = None) -> Any:
    """A version as the extension module takes it."""
    if isinstance(version, tuple):
        version = version[1]
    if asof is None:
        at_least(0, version=None if isinstance(version, str) else version)
        return version
    if version is not None:
        raise ValueError("give either version or asof, not both")
    if isinstance(asof, str):
        asof = datetime.fromisoformat(asof.replace("Z", "+00:00"))
    return ((datetime.astimezone(asof, timezone.utc) - _EPOCH) // timedelta(microseconds=1),)


class History(Reading):
    @property
    def version(self) -> int:
        return self._table.version

    @property
    def latest_version(self) -> int:
        """The newest version in storage now."""
        return self._table.checkout(None).version

    def checkout_version(self, version: Reference) -> Any:
        """Another dataset, at the version with this number or tag."""
        other = self.__copy__()
        other._table = self._table.checkout(reference(version))
        return other

    def checkout_latest(self) -> None:
        """Moves this dataset to the newest version."""
        self._table = self._table.checkout(None)
