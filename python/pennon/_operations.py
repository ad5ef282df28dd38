"""What a coordinator can commit, out of fragments that workers have written."""

from collections.abc import Iterable
from dataclasses import dataclass

import pyarrow as pa

from pennon.errors import InvalidInputError
from pennon.fragment import FragmentMetadata


class LanceOperation:
    """The operations of `LanceDataset.commit`."""

    @dataclass
    class Append:
        """Adds the fragments to the table."""

        fragments: Iterable[FragmentMetadata]

    @dataclass
    class Overwrite:
        """Makes the fragments the whole table, which is created if need be."""

        new_schema: pa.Schema
        fragments: Iterable[FragmentMetadata]


def uncommitted(fragments: Iterable[FragmentMetadata]) -> list[bytes]:
    encoded = []
    for fragment in fragments:
        if not isinstance(fragment, FragmentMetadata):
            raise TypeError(f"expected Pennon's FragmentMetadata, not {type(fragment)}")
        if fragment._uncommitted is None:
            raise InvalidInputError(f"fragment {fragment.id} is not from write_fragments or create")
        encoded.append(fragment._uncommitted)
    return encoded
