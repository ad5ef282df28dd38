"""Changes as plain data: what a coordinator commits, and what a version's record says."""

from __future__ import annotations

import uuid
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

import pyarrow as pa

from pennon._arguments import unsupported
from pennon._metadata import DataFile, FragmentMetadata
from pennon.indices import Index
from pennon.schema import LanceSchema


@dataclass(frozen=True)
class InsertedRowsFilter:
    """The key by which a merge found its rows to be new. Other writers' new rows then conflict."""

    field_ids: list[int]


class _HasFragments:
    def __post_init__(self: Any) -> None:
        for name in (own.name for own in fields(self) if own.name.endswith("fragments")):
            setattr(self, name, list(getattr(self, name)))
            for fragment in getattr(self, name):
                if not isinstance(fragment, FragmentMetadata):
                    raise TypeError(
                        f"{name} must be a list of FragmentMetadata, not of {type(fragment)}"
                    )


class LanceOperation:
    """The operations of `LanceDataset.commit`. Each is checked against its files and the table."""

    class BaseOperation(_HasFragments):
        pass

    class DataOverlay(BaseOperation):
        __init__ = unsupported("overlay files")

    @dataclass
    class Append(BaseOperation):
        """Adds the fragments to the table."""

        fragments: Iterable[FragmentMetadata]

    @dataclass
    class Overwrite(BaseOperation):
        """Makes the fragments the whole table, which is created if need be."""

        new_schema: LanceSchema | pa.Schema
        fragments: Iterable[FragmentMetadata]
        initial_bases: list[Any] | None = None

    @dataclass
    class Delete(BaseOperation):
        """Takes the results of `LanceFragment.delete`, and the ids for which that gave `None`."""

        updated_fragments: Iterable[FragmentMetadata]
        deleted_fragment_ids: Iterable[int]
        predicate: str

    @dataclass
    class Update(BaseOperation):
        """Deletes rows, replaces columns and adds fragments, in one version.

        The commit sees for itself which fields were modified, and in which mode.
        """

        removed_fragment_ids: list[int] = field(default_factory=list)
        updated_fragments: list[FragmentMetadata] = field(default_factory=list)
        new_fragments: list[FragmentMetadata] = field(default_factory=list)
        fields_modified: list[int] = field(default_factory=list)
        fields_for_preserving_frag_bitmap: list[int] = field(default_factory=list)
        update_mode: str = ""
        updated_fragment_offsets: dict[int, bytes] | None = None
        compacted_sstables: list[Any] = field(default_factory=list)
        mem_wal_dir_id: str | None = None
        inserted_rows_filter: InsertedRowsFilter | None = None

    @dataclass
    class Merge(BaseOperation):
        """Adds columns: every fragment of the table, and the schema from `merge_columns`."""

        fragments: Iterable[FragmentMetadata]
        schema: LanceSchema | pa.Schema
        preserves_nullability: bool = False

    @dataclass
    class Project(BaseOperation):
        """Drops or renames columns, which are known by their ids."""

        schema: LanceSchema
        preserves_nullability: bool = False

    @dataclass
    class Restore(BaseOperation):
        version: int

    @dataclass
    class RewriteGroup(_HasFragments):
        old_fragments: Iterable[FragmentMetadata]
        new_fragments: Iterable[FragmentMetadata]

    @dataclass
    class Rewrite(BaseOperation):
        """Puts the same rows into other fragments. The commit keeps the indices up by itself."""

        groups: Iterable[LanceOperation.RewriteGroup]
        rewritten_indices: Iterable[Any] = ()
        frag_reuse_index: Index | None = None

    @dataclass
    class DataReplacementGroup:
        fragment_id: int
        new_file: DataFile

    @dataclass
    class DataReplacement(BaseOperation):
        """Gives fragments other files for some columns. Their values are taken to have changed."""

        replacements: list[LanceOperation.DataReplacementGroup]
        data_change: bool = True

    @dataclass
    class CreateIndex(BaseOperation):
        """Adds segments from `create_index_uncommitted`, and removes others."""

        new_indices: list[Index]
        removed_indices: list[Index]

    @dataclass
    class UpdateMap:
        """`None` removes a key, and `replace` all that are not given."""

        updates: dict[str, str | None]
        replace: bool = False

    @dataclass
    class UpdateConfig(BaseOperation):
        config_updates: LanceOperation.UpdateMap | None = None
        table_metadata_updates: LanceOperation.UpdateMap | None = None
        schema_metadata_updates: LanceOperation.UpdateMap | None = None
        field_metadata_updates: dict[int, LanceOperation.UpdateMap] | None = None

    @dataclass
    class Clone(BaseOperation):
        """The first version of a clone or a branch. It can only be read."""

        is_shallow: bool
        ref_name: str | None
        ref_version: int
        ref_path: str
        branch_name: str | None

    @dataclass
    class Other(BaseOperation):
        """One that is only known by name, and can only be read."""

        name: str


@dataclass
class Transaction:
    """An operation, and the version that it was worked out from."""

    read_version: int
    operation: LanceOperation.BaseOperation
    uuid: str = field(default_factory=lambda: str(uuid.uuid4()))
    transaction_properties: Mapping[str, str] | None = field(default_factory=dict)
    tag: str | None = None
