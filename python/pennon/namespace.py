"""Namespaces, which turn a table's name into its location.

    namespace = pennon.namespace.connect("dir", {"root": "tables"})
    pennon.write_dataset(table, namespace_client=namespace, table_id=["trips"])

The clients here have the methods of `lance_namespace.LanceNamespace` that manage names. Each takes
one of that package's requests, the request of the same name here, or just the identifier.
"""

from __future__ import annotations

import functools
import json
import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

from pennon import _pennon, errors
from pennon._arguments import unsupported

Request = Any


class LanceNamespaceError(errors.PennonError):
    """A namespace call failed. `code` is the protocol's number for the cause.

    Once `lance_namespace` is imported, an error is also of that package's class of the same name.
    """

    code = 18

    def __reduce__(self) -> tuple[Any, ...]:
        return _error, (self.code, str(self))


class UnsupportedOperationError(LanceNamespaceError, errors.UnsupportedError):
    code = 0


class NamespaceNotFoundError(LanceNamespaceError, errors.NotFoundError):
    code = 1


class NamespaceAlreadyExistsError(LanceNamespaceError, errors.AlreadyExistsError):
    code = 2


class NamespaceNotEmptyError(LanceNamespaceError):
    code = 3


class TableNotFoundError(LanceNamespaceError, errors.NotFoundError):
    code = 4


class TableAlreadyExistsError(LanceNamespaceError, errors.AlreadyExistsError):
    code = 5


class TableTagNotFoundError(LanceNamespaceError, errors.NotFoundError):
    code = 8


class TableVersionNotFoundError(LanceNamespaceError, errors.NotFoundError):
    code = 11


class InvalidInputError(LanceNamespaceError, errors.InvalidInputError):
    code = 13


class ConcurrentModificationError(LanceNamespaceError):
    code = 14


class PermissionDeniedError(LanceNamespaceError):
    code = 15


class UnauthenticatedError(LanceNamespaceError):
    code = 16


class ServiceUnavailableError(LanceNamespaceError):
    code = 17


class InternalError(LanceNamespaceError):
    code = 18


class ThrottlingError(LanceNamespaceError):
    code = 21


_ERRORS = {kind.code: kind for kind in LanceNamespaceError.__subclasses__()}


@functools.cache
def _both(ours: type, theirs: type) -> type[LanceNamespaceError]:
    return type(ours.__name__, (ours, theirs), {"__module__": __name__})


def _error(code: int, message: str) -> LanceNamespaceError:
    ours: type = _ERRORS[code]
    theirs = getattr(sys.modules.get("lance_namespace.errors"), ours.__name__, None)
    return (_both(ours, theirs) if theirs else _ERRORS[code])(message)


@dataclass
class _Request:
    id: Sequence[str] | None = None


@dataclass
class _ListRequest(_Request):
    page_token: str | None = None
    limit: int | None = None


@dataclass
class CreateNamespaceRequest(_Request):
    properties: Mapping[str, str] | None = None


@dataclass
class _VendingRequest(_Request):
    vend_credentials: bool | None = None


@dataclass
class DescribeTableRequest(_Request):
    version: int | None = None
    tag: str | None = None
    with_table_uri: bool | None = None
    load_detailed_metadata: bool | None = None
    check_declared: bool | None = None
    vend_credentials: bool | None = None


DeclareTableRequest = DropTableRequest = TableExistsRequest = _Request
DescribeNamespaceRequest = DropNamespaceRequest = NamespaceExistsRequest = _Request
ListNamespacesRequest = ListTablesRequest = _ListRequest


@dataclass
class TableLocation:
    """Where a table is. The `repr` leaves out the storage options, which may be secret."""

    location: str
    storage_options: dict[str, str] = field(repr=False)
    managed_versioning: bool


@dataclass
class TableDescription(TableLocation):
    """`version` and `schema` are there if `load_detailed_metadata` asked for them."""

    table: str
    namespace: list[str]
    table_uri: str | None
    version: int | None
    schema: Any
    properties: dict[str, str] | None = field(repr=False)
    metadata: dict[str, str] | None = field(repr=False)
    is_only_declared: bool | None

    @property
    def var_schema(self) -> Any:
        """`schema`, under the name that `lance_namespace` has for it."""
        return self.schema


def _schema(given: Any) -> Any:
    """The protocol's JSON for a schema, a field or a type, with attributes for its keys."""
    if not isinstance(given, dict):
        return [_schema(item) for item in given] if isinstance(given, list) else given
    parts = {key: value if key == "metadata" else _schema(value) for key, value in given.items()}
    return SimpleNamespace(**dict.fromkeys(("fields", "length", "metadata")) | parts)


# What a field of a request may hold, besides `None` and `False`, and still ask for nothing.
_IDLE = {
    "behavior": ["restrict"],
    "include_declared": ["true"],
    "mode": ["create", "fail"],
    "vend_credentials": ["true"],
}


def _identifier(request: Request, *honoured: str) -> list[str]:
    """The identifier in `request`, whose other fields must be `honoured` or idle."""
    if isinstance(request, str):
        raise TypeError(f"an identifier is a list of names: write [{request!r}]")
    if isinstance(request, Mapping):
        raise TypeError("give a list of names or a request of lance_namespace, not a dict")
    if not hasattr(request, "id"):
        return list(request)
    for name, value in vars(request).items():
        unset = value is None or (value is False and name != "include_declared")
        if not (unset or name in ("id", *honoured) or str(value).lower() in _IDLE.get(name, [])):
            raise _error(0, f"Pennon's namespace clients do not support {name}= in this request")
    return list(request.id or [])


def _page(names: list[str], request: Request) -> tuple[list[str], str | None]:
    after, limit = getattr(request, "page_token", None), getattr(request, "limit", None)
    left = [name for name in names if not after or name > after]
    return (left[:limit], left[limit - 1]) if limit and 0 < limit < len(left) else (left, None)


def _interface() -> Any:
    """`lance_namespace.LanceNamespace`, if it has been imported, which takes about a second."""
    return getattr(sys.modules.get("lance_namespace"), "LanceNamespace", None)


class _Client:
    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """`isinstance` asks this first, so the interface may be imported after a client is made."""
        if interface := _interface():
            interface.register(_Client)
        return type(self)

    def __getattr__(self, name: str) -> Any:
        """The rest of that interface."""
        if name.startswith("_") or not hasattr(_interface(), name):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

        def refuse(*arguments: object, **options: object) -> None:
            raise _error(0, f"Pennon's namespace clients do not support {name}()")

        return refuse

    def __init__(self, implementation: str, properties: Mapping[str, object]) -> None:
        self._implementation = implementation
        self._properties = {
            key: os.fspath(value) if isinstance(value, os.PathLike) else str(value)
            for key, value in properties.items()
        }
        self._native = _pennon.Namespace(implementation, self._properties)

    def __reduce__(self) -> tuple[Any, ...]:
        return connect, (self._implementation, self._properties)

    def __repr__(self) -> str:
        return repr(self._native)

    def namespace_id(self) -> str:
        """Text that tells this namespace from others."""
        return repr(self)

    def describe_table(self, request: Request) -> TableDescription:
        """Where a table is, and what else a `DescribeTableRequest` asks for."""
        keys = ("load_detailed_metadata", "check_declared", "version", "tag")
        names = _identifier(request, "with_table_uri", "vend_credentials", *keys)
        detailed, declared, version, tag = (getattr(request, key, None) for key in keys)
        asked = (bool(detailed), bool(declared), version, tag)
        vend = getattr(request, "vend_credentials", None)
        location, text = self._native.describe_table(names, asked, vend)
        details = json.loads(text)
        details["schema"] = _schema(details["schema"])
        return TableDescription(*location, names[-1], names[:-1], **details)

    def declare_table(self, request: Request) -> TableLocation:
        """Reserves a new table's name, and says where to write it."""
        return TableLocation(*self._native.declare_table(_identifier(request)))

    def list_tables(self, request: Request = ()) -> SimpleNamespace:
        """The sorted `tables` directly in a namespace, and the `page_token` of any more."""
        names = self._native.list_tables(_identifier(request, "limit", "page_token"))
        tables, page_token = _page(names, request)
        return SimpleNamespace(tables=tables, page_token=page_token)

    def table_exists(self, request: Request) -> None:
        """Raises `TableNotFoundError` unless the table has been declared."""
        if not self._native.table_exists(names := _identifier(request)):
            raise _error(TableNotFoundError.code, f"table {'.'.join(names)!r} not found")

    def drop_table(self, request: Request) -> SimpleNamespace:
        """Removes a table and deletes its files."""
        self._native.drop_table(names := _identifier(request))
        return SimpleNamespace(id=names)

    def create_namespace(self, request: Request) -> SimpleNamespace:
        """Makes a namespace inside one that exists."""
        properties = dict(getattr(request, "properties", None) or {})
        self._native.create_namespace(_identifier(request, "properties"), properties)
        return SimpleNamespace(properties=properties)

    def describe_namespace(self, request: Request) -> SimpleNamespace:
        """The `properties` that a namespace was made with."""
        return SimpleNamespace(properties=self._native.describe_namespace(_identifier(request)))

    def namespace_exists(self, request: Request) -> None:
        """Raises `NamespaceNotFoundError` unless there is such a namespace."""
        self.describe_namespace(request)

    def list_namespaces(self, request: Request = ()) -> SimpleNamespace:
        """The sorted `namespaces` directly in a namespace, and the `page_token` of any more."""
        names = self._native.list_namespaces(_identifier(request, "limit", "page_token"))
        namespaces, page_token = _page(names, request)
        return SimpleNamespace(namespaces=namespaces, page_token=page_token)

    def drop_namespace(self, request: Request) -> SimpleNamespace:
        """Removes an empty namespace."""
        self._native.drop_namespace(names := _identifier(request))
        return SimpleNamespace(id=names)


class DirectoryNamespace(_Client):
    """Tables in folders under `root`, which is a path or a URI."""

    def __init__(self, **properties: object) -> None:
        super().__init__("dir", properties)


class RestNamespace(_Client):
    """A server of the Lance REST namespace protocol, at `uri`."""

    def __init__(self, **properties: object) -> None:
        super().__init__("rest", properties)


if _interface():
    _interface().register(_Client)


class RestAdapter:
    __init__ = unsupported("a namespace server")


def connect(impl: str, properties: Mapping[str, object]) -> DirectoryNamespace | RestNamespace:
    """A client of a "dir" or a "rest" namespace. Nothing is read until it is used."""
    if impl not in ("dir", "rest"):
        message = f"there is no namespace implementation {impl!r}: use 'dir' or 'rest'"
        raise _error(InvalidInputError.code, message)
    return (DirectoryNamespace if impl == "dir" else RestNamespace)(**properties)


def _locate(
    client: Any, table_id: Sequence[str], mode: str, options: dict[str, str]
) -> tuple[str, dict[str, str]]:
    """Where `client` puts a table, for "read" or a mode of writing, and the options to reach it."""

    def ask(method: str, names: list[str]) -> tuple[str, dict[str, str], bool]:
        # A client written for `lance_namespace` has imported it, and expects its requests.
        requests = None if isinstance(client, _Client) else sys.modules.get("lance_namespace")
        request = getattr(requests, method.title().replace("_", "") + "Request", _VendingRequest)
        reply = getattr(client, method)(request(id=names, vend_credentials=True))
        given = dict(getattr(reply, "storage_options", None) or {})
        return reply.location or "", given, getattr(reply, "managed_versioning", None) is True

    known = client._properties if type(client) is RestNamespace else id(client)
    return _pennon.locate(ask, known, _identifier(table_id), mode, options)
