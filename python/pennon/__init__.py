"""A small, fast implementation of the Lance table format, under pylance's names.

    import pennon as lance

    ds = lance.write_dataset(table, "trips.lance")
    ds.take([7, 3], columns=["fare"])

pyarrow is imported when it is first needed, so importing this package is quick.
"""

from pennon._pennon import __version__
from pennon.dataset import dataset

TYPE_CHECKING = False  # Importing `typing` would double the time to import this package.
if TYPE_CHECKING:
    from pennon._auto_cleanup import AutoCleanupConfig as AutoCleanupConfig
    from pennon._cleanup import CleanupCandidateFile as CleanupCandidateFile
    from pennon._cleanup import CleanupExplanation as CleanupExplanation
    from pennon._cleanup import CleanupPolicy as CleanupPolicy
    from pennon._cleanup import CleanupReferencedBranch as CleanupReferencedBranch
    from pennon._cleanup import CleanupRule as CleanupRule
    from pennon._cleanup import CleanupStats as CleanupStats
    from pennon._cleanup import KeepOne as KeepOne
    from pennon._cleanup import RemoveAll as RemoveAll
    from pennon._committing import BulkCommitResult as BulkCommitResult
    from pennon._dataset import LanceDataset as LanceDataset
    from pennon._dataset import write_dataset as write_dataset
    from pennon._delta import DatasetDelta as DatasetDelta
    from pennon._history import DatasetBasePath as DatasetBasePath
    from pennon._merge import MergeInsertBuilder as MergeInsertBuilder
    from pennon._operations import InsertedRowsFilter as InsertedRowsFilter
    from pennon._operations import LanceOperation as LanceOperation
    from pennon._operations import Transaction as Transaction
    from pennon._ordering import ColumnOrdering as ColumnOrdering
    from pennon._scan_statistics import ScanStatistics as ScanStatistics
    from pennon._scanner import LanceScanner as LanceScanner
    from pennon._schema_json import json_to_schema as json_to_schema
    from pennon._schema_json import schema_to_json as schema_to_json
    from pennon._session import Session as Session
    from pennon._sql import SqlQuery as SqlQuery
    from pennon._sql import SqlQueryBuilder as SqlQueryBuilder
    from pennon._statistics import DataStatistics as DataStatistics
    from pennon._statistics import FieldStatistics as FieldStatistics
    from pennon._statistics import bytes_read_counter as bytes_read_counter
    from pennon._statistics import iops_counter as iops_counter
    from pennon._text import FtsToken as FtsToken
    from pennon._text import tokenize as tokenize
    from pennon.blob import Blob as Blob
    from pennon.blob import BlobArray as BlobArray
    from pennon.blob import BlobFile as BlobFile
    from pennon.blob import BlobType as BlobType
    from pennon.blob import blob_array as blob_array
    from pennon.blob import blob_field as blob_field
    from pennon.blob import read_blob_file_ranges as read_blob_file_ranges
    from pennon.blob import read_blob_files as read_blob_files
    from pennon.fragment import FragmentAddColumnsCleanup as FragmentAddColumnsCleanup
    from pennon.fragment import FragmentMetadata as FragmentMetadata
    from pennon.fragment import LanceFragment as LanceFragment
    from pennon.indices import Index as Index
    from pennon.indices import IndexConfig as IndexConfig
    from pennon.indices import IndexFile as IndexFile
    from pennon.progress import IndexProgress as IndexProgress
    from pennon.schema import LanceSchema as LanceSchema
    from pennon.udf import batch_udf as batch_udf

_MODULE_OF = {
    "AutoCleanupConfig": "_auto_cleanup",
    "Blob": "blob",
    "BlobArray": "blob",
    "BlobFile": "blob",
    "BlobType": "blob",
    "BulkCommitResult": "_committing",
    "CleanupCandidateFile": "_cleanup",
    "CleanupExplanation": "_cleanup",
    "CleanupPolicy": "_cleanup",
    "CleanupReferencedBranch": "_cleanup",
    "CleanupRule": "_cleanup",
    "CleanupStats": "_cleanup",
    "ColumnOrdering": "_ordering",
    "DataStatistics": "_statistics",
    "DatasetBasePath": "_history",
    "DatasetDelta": "_delta",
    "FieldStatistics": "_statistics",
    "FragmentAddColumnsCleanup": "fragment",
    "FragmentMetadata": "fragment",
    "FtsToken": "_text",
    "Index": "indices",
    "IndexConfig": "indices",
    "IndexFile": "indices",
    "IndexProgress": "progress",
    "InsertedRowsFilter": "_operations",
    "KeepOne": "_cleanup",
    "LanceDataset": "_dataset",
    "LanceFragment": "fragment",
    "LanceOperation": "_operations",
    "LanceScanner": "_scanner",
    "LanceSchema": "schema",
    "MergeInsertBuilder": "_merge",
    "RemoveAll": "_cleanup",
    "ScanStatistics": "_scan_statistics",
    "Session": "_session",
    "SqlQuery": "_sql",
    "SqlQueryBuilder": "_sql",
    "Transaction": "_operations",
    "batch_udf": "udf",
    "blob_array": "blob",
    "blob_field": "blob",
    "bytes_read_counter": "_statistics",
    "iops_counter": "_statistics",
    "json_to_schema": "_schema_json",
    "read_blob_file_ranges": "blob",
    "read_blob_files": "blob",
    "schema_to_json": "_schema_json",
    "tokenize": "_text",
    "write_dataset": "_dataset",
}
_MODULES = {
    "blob",
    "commit",
    "errors",
    "file",
    "fragment",
    "indices",
    "namespace",
    "optimize",
    "progress",
    "pydantic",
    "query",
    "schema",
    "spark",
    "torch",
    "tracing",
    "udf",
}

__all__ = ["__version__", "dataset"]
__all__ += _MODULE_OF


def __dir__() -> list[str]:
    return sorted(__all__)


if not TYPE_CHECKING:

    def __getattr__(name):
        from importlib import import_module

        if name in _MODULES:
            return import_module(f"pennon.{name}")
        if name not in _MODULE_OF:
            raise AttributeError(f"module 'pennon' has no attribute {name!r}")
        globals()[name] = found = getattr(import_module(f"pennon.{_MODULE_OF[name]}"), name)
        return found
