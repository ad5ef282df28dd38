"""The half of `LanceDataset` that commits workers' files, and reads the records of commits."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any, TypedDict

from pennon import _pennon
from pennon._arguments import Extras, Uri, at_least, locate
from pennon._operation_json import as_json, transaction_of
from pennon._operations import LanceOperation, Transaction
from pennon._reading import Reading
from pennon._write import Settings
from pennon.errors import InvalidInputError, UnsupportedError
from pennon.schema import LanceSchema

if TYPE_CHECKING:
    from pennon._dataset import LanceDataset

_COMMIT = Extras(
    unbuilt="base_store_params commit_lock storage_options_provider",
    detached=False,
    namespace_client_managed_versioning=False,
)


class BulkCommitResult(TypedDict):
    dataset: LanceDataset
    merged: Transaction


class Committing(Reading):
    @property
    def lance_schema(self) -> LanceSchema:
        """The declared schema, with the ids of its fields."""
        return LanceSchema(json.loads(_pennon.Fragments(self._table).lance_schema()))

    @property
    def max_field_id(self) -> int:
        """The highest id that a field has, or that a data file still holds."""
        return _pennon.Fragments(self._table).max_field_id()

    def read_transaction(self, version: int) -> Transaction | None:
        """The change that made a version, with its properties, unless its record is gone."""
        at_least(0, version=version)
        found = _pennon.Fragments(self._table).read_transaction(version)
        return None if found == "null" else transaction_of(found)

    def get_transactions(self, recent_transactions: int = 10) -> list[Transaction | None]:
        """Those of this version and of the ones before it, the newest first."""
        at_least(0, recent_transactions=recent_transactions)
        table = self._table
        numbers = [n for n in _pennon.History(table).version_numbers() if n <= table.version]
        return [self.read_transaction(n) for n in numbers[::-1][:recent_transactions]]

    @staticmethod
    def commit(
        base_uri: Uri | Reading | None,
        operation: LanceOperation.BaseOperation | Transaction,
        read_version: int | None = None,
        *,
        storage_options: Mapping[str, str] | None = None,
        max_retries: int = 20,
        commit_timeout: timedelta | None = timedelta(minutes=30),
        namespace_client: Any = None,
        table_id: list[str] | None = None,
        **options: Any,
    ) -> LanceDataset:
        """Makes a version of files that workers have written, once it has checked them.

        Args:
            read_version: The version that the workers read. A later one that conflicts is an error.
            commit_message, transaction_properties: Kept for `read_transaction`.
            max_retries: With 0, an overwrite conflicts with any version after `read_version`.
            commit_timeout: How long to go on while other writers keep ahead.
        """
        from pennon._dataset import LanceDataset

        if isinstance(base_uri, LanceDataset) and options.get("session") is None:
            options["session"] = base_uri.session()
        settings = Settings.of("commit", options, _COMMIT)
        if commit_timeout is not None and commit_timeout <= timedelta(0):
            raise ValueError(f"commit_timeout must be positive, not {commit_timeout}")
        if isinstance(operation, Transaction):
            transaction = operation
            if settings.commit_message is not None:
                raise ValueError("commit_message cannot go with a Transaction; set its properties")
        elif not isinstance(operation, LanceOperation.BaseOperation):
            found = type(operation)
            raise TypeError(f"commit takes Pennon's LanceOperation or Transaction, not {found}")
        elif read_version is not None or isinstance(operation, _SELF_CONTAINED):
            transaction = Transaction(read_version or 0, operation)
        else:
            raise ValueError(f"read_version is required for {type(operation).__name__}")
        described = as_json(transaction, settings.data_storage_version)
        uri, storage = locate(base_uri, storage_options, namespace_client, table_id, "append")
        exclusive = max_retries == 0 and isinstance(transaction.operation, LanceOperation.Overwrite)
        native = settings.native("append", storage)
        table = _pennon.commit(uri, described, native, exclusive, commit_timeout)
        return LanceDataset._of(table, storage, base_uri)

    @staticmethod
    def commit_batch(
        dest: Uri | Reading, transactions: Sequence[Transaction], **options: Any
    ) -> BulkCommitResult:
        """Commits appends as one version. The options are those of `commit`."""
        fragments: list[Any] = []
        properties: dict[str, str] = {}
        for transaction in (transactions := list(transactions)):
            if not isinstance(transaction.operation, LanceOperation.Append):
                raise UnsupportedError("commit_batch takes only appends; commit others one by one")
            fragments += transaction.operation.fragments
            properties |= transaction.transaction_properties or {}
        if not transactions:
            raise InvalidInputError("commit_batch needs at least one transaction")
        first = min(transaction.read_version for transaction in transactions)
        merged = Transaction(first, LanceOperation.Append(fragments))
        merged.transaction_properties = properties
        return {"dataset": Committing.commit(dest, merged, **options), "merged": merged}


_SELF_CONTAINED = LanceOperation.Overwrite, LanceOperation.Restore
