"""Where a source, a saved dataset or a log is: by URI or in a namespace, and at which version."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from feast.repo_config import RepoConfig

import pennon
from pennon import namespace
from pennon.errors import InvalidInputError, NotFoundError
from pennon.feast import _secrets

# Feast makes a store's objects anew for each call, so the process keeps their caches.
_SESSION = pennon.Session()


@dataclass(frozen=True, repr=False)
class TableLocation:
    """A resolved location, with all that is needed to reach it."""

    uri: str
    storage_options: dict[str, str]
    external_blob_prefixes: list[str]

    def open(self, at: int | str | None = None) -> pennon.LanceDataset:
        return pennon.dataset(
            self.uri,
            version=at,
            storage_options=self.storage_options,
            external_blob_prefixes=self.external_blob_prefixes,
            session=_SESSION,
        )

    def latest(self) -> pennon.LanceDataset | None:
        try:
            return self.open()
        except NotFoundError:
            return None


class Address:
    """The arguments that sources, saved datasets' storage and logging destinations share."""

    def __init__(
        self,
        *,
        uri: str | os.PathLike[str] | None = None,
        namespace_impl: str | None = None,
        namespace_properties: Mapping[str, object] | None = None,
        table_id: Sequence[str] | None = None,
        storage_options: Mapping[str, object] | None = None,
        version: int | None = None,
        tag: str | None = None,
        external_blob_prefixes: Sequence[str | os.PathLike[str]] | None = None,
    ) -> None:
        named = bool(namespace_impl and table_id)
        if (namespace_impl or namespace_properties or table_id) if uri else not named:
            raise InvalidInputError("give either uri, or namespace_impl and table_id")
        if isinstance(table_id, str):
            raise TypeError(f"table_id is a list of names: write [{table_id!r}]")
        if isinstance(external_blob_prefixes, str):
            raise TypeError("external_blob_prefixes is a list of folders or URIs, not a str")
        if version is not None and tag is not None:
            raise InvalidInputError("give either version or tag, not both")
        if version is not None and not (isinstance(version, int) and version > 0):
            raise InvalidInputError(f"a version is a number from 1, not {version!r}")
        self.uri = os.fspath(uri) if uri else None
        self.namespace_impl = namespace_impl
        self.namespace_properties = {k: str(v) for k, v in (namespace_properties or {}).items()}
        self.table_id = list(table_id or [])
        self.storage_options = {k: str(v) for k, v in (storage_options or {}).items()}
        self.version, self.tag = version, tag
        self.external_blob_prefixes = [os.fspath(p) for p in external_blob_prefixes or ()]
        for settings in {"uri": self.uri or ""}, self.namespace_properties, self.storage_options:
            for key, value in _secrets.public(settings).items():
                _secrets.check_address(key, value)
        _secrets.withhold(self._owner("namespace"), self.namespace_properties)
        _secrets.withhold(self._owner("storage"), self.storage_options)

    def arguments(self) -> dict[str, Any]:
        """What the registry keeps: the arguments that make this address, less any secret."""
        names = ["uri", "namespace_impl", "table_id", "version", "tag"]
        names += ["external_blob_prefixes"] if self.external_blob_prefixes else []
        return {name: getattr(self, name) for name in names} | {
            "namespace_properties": _secrets.public(self.namespace_properties),
            "storage_options": _secrets.public(self.storage_options),
        }

    def _owner(self, kind: str) -> str:
        return kind + json.dumps(self.arguments() | {"version": None, "tag": None}, sort_keys=True)

    @property
    def _label(self) -> str:
        return self.uri or ".".join(self.table_id)

    @property
    def _pin(self) -> int | str | None:
        return self.tag if self.version is None else self.version


def locate(address: Address, config: RepoConfig, mode: str = "read") -> TableLocation:
    """Resolves an address. In a namespace "read" describes the table and "create" declares it."""
    options = dict(getattr(config.offline_store, "storage_options", None) or {})
    options |= _secrets.resolve(address._owner("storage"), address.storage_options)
    prefixes = getattr(config.offline_store, "external_blob_prefixes", [])
    prefixes = [in_repository(p, config) for p in [*prefixes, *address.external_blob_prefixes]]
    if address.uri:
        return TableLocation(in_repository(address.uri, config), options, prefixes)
    properties = _secrets.resolve(address._owner("namespace"), address.namespace_properties)
    if address.namespace_impl == "dir" and "root" in properties:
        properties["root"] = in_repository(properties["root"], config)
        properties = {f"storage.{key}": value for key, value in options.items()} | properties
    client = _connect(str(address.namespace_impl), properties)
    return TableLocation(*namespace._locate(client, address.table_id, mode, options), prefixes)


def find(address: Address, config: RepoConfig) -> TableLocation | None:
    """Like `locate`, but `None` for a table that its namespace does not know."""
    try:
        return locate(address, config)
    except Exception as error:
        if getattr(error, "code", None) == namespace.TableNotFoundError.code:
            return None
        raise


def _connect(implementation: str, properties: dict[str, str]) -> Any:
    if implementation in ("dir", "rest"):
        return namespace.connect(implementation, properties)
    try:
        import lance_namespace
    except ImportError:
        return namespace.connect(implementation, properties)  # Says which there are.
    return lance_namespace.connect(implementation, properties)


def in_repository(uri: str, config: RepoConfig) -> str:
    """A relative path starts at the feature repository, as a file source's does."""
    if uri.lower().startswith((f"{urlsplit(uri).scheme}://", "file:/", "~")):
        return uri
    return os.path.join(config.repo_path or "", uri)
