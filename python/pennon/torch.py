"""Tables as PyTorch datasets: `MapDataset` for a sampler, `IterableDataset` for a stream.

Numbers and vectors become tensors over the memory that they were decoded into. Workers may be
forked or spawned, and all of them read the version that was opened.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from typing import Any

import numpy as np
import pyarrow as pa
import torch
import torch.utils.data

from pennon import _input
from pennon._arguments import Uri, at_least
from pennon._dataset import LanceDataset
from pennon._filters import Filter
from pennon._scanner import Columns

__all__ = ["IterableDataset", "MapDataset", "to_tensors"]

Convert = Callable[[pa.RecordBatch], Any]


def to_tensors(batch: pa.RecordBatch) -> dict[str, Any]:
    """Each column as a tensor if it is numbers, vectors or tensors, and otherwise as a list.

    A null float becomes NaN. Any other null among numbers is an error, as no tensor can hold it.
    """
    return {name: _converted(name, batch[i]) for i, name in enumerate(batch.schema.names)}


def _converted(name: str, column: pa.Array) -> Any:
    values, shape, order = column, [len(column)], None
    if isinstance(column.type, pa.FixedShapeTensorType):
        values, order = column.storage, column.type.permutation
    missing = []
    while pa.types.is_fixed_size_list(values.type):
        missing.append(values)
        width = values.type.list_size
        shape.append(width)
        values = values.values.slice(values.offset * width, len(values) * width)
    kind = values.type
    if not (pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)):
        return column.to_pylist()
    flat = _filled(name, values, [*missing, values])
    if isinstance(column.type, pa.FixedShapeTensorType):
        shape[1:] = column.type.shape
    with warnings.catch_warnings():
        # Arrow calls all its memory read-only, but these rows were decoded for this caller alone.
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        tensor = torch.from_numpy(flat.reshape(shape))
    return tensor if order is None else tensor.permute(0, *(axis + 1 for axis in order))


def _filled(name: str, values: pa.Array, levels: list[pa.Array]) -> Any:
    """The values as a numpy array, with NaN wherever one of the enclosing `levels` is null."""
    nullable = [level for level in levels if level.null_count]
    if nullable and not pa.types.is_floating(values.type):
        raise ValueError(
            f"column {name!r} has nulls, which a tensor of {values.type} cannot hold; filter them "
            "out, fill them with COALESCE in columns=, or give a to_tensor_fn"
        )
    flat = values.to_numpy(zero_copy_only=False, writable=bool(nullable))
    for level in nullable:
        flat.reshape(len(level), -1)[level.is_null().to_numpy(zero_copy_only=False)] = np.nan
    return flat


class _Rows:
    """The rows of one version of a table that pass a filter, fetched by their positions."""

    def __init__(
        self,
        dataset: LanceDataset | Uri,
        columns: Columns | None,
        filter: Filter | None,
        dataset_options: Mapping[str, Any] | None,
    ) -> None:
        if not isinstance(dataset, LanceDataset):
            dataset = LanceDataset(dataset, **dataset_options or {})
        elif dataset_options:
            raise ValueError("dataset_options are for opening a table; this one is open already")
        self.dataset, self.columns, self.addresses = copy(dataset), columns, None
        # A take knows nothing of default scan options, so those that choose rows apply here.
        narrowed = dataset._scan_defaults.keys() & {"filter", "fragments", "limit", "offset"}
        if filter is not None or narrowed:
            self.addresses = dataset.to_table(["_rowaddr"], filter)["_rowaddr"].to_numpy()
        self.count = len(dataset if self.addresses is None else self.addresses)
        self.fetch(np.zeros(0, np.int64))  # Reports an unknown column here, not in a worker.

    def fetch(self, positions: Any) -> pa.RecordBatch:
        take = self.dataset.take if self.addresses is None else self.dataset.take_addresses
        rows = positions if self.addresses is None else self.addresses[positions]
        return _input.one_batch(take(rows, self.columns, blob_handling="all_binary"))


class MapDataset(torch.utils.data.Dataset):
    """Rows by position, for a `DataLoader` that shuffles or samples. A batch is one `take`.

    With the default `collate_fn` the loader stacks the rows into new tensors. Give it
    `collate_fn=MapDataset.collate` to get each batch as it was read, without that copy.
    """

    def __init__(
        self,
        dataset: LanceDataset | Uri,
        *,
        columns: Columns | None = None,
        filter: Filter | None = None,
        to_tensor_fn: Convert = to_tensors,
        dataset_options: Mapping[str, Any] | None = None,
    ) -> None:
        """`to_tensor_fn` turns a batch into a dict of columns that can be indexed by row."""
        self._rows, self._convert = _Rows(dataset, columns, filter, dataset_options), to_tensor_fn

    def __len__(self) -> int:
        return self._rows.count

    def __getitem__(self, index: int) -> Any:
        return self.__getitems__([range(len(self))[index]])[0]

    def __getitems__(self, indices: Sequence[int]) -> _Fetched:
        return _Fetched(self._convert(self._rows.fetch(np.asarray(indices))), len(indices))

    @staticmethod
    def collate(fetched: _Fetched) -> Mapping[str, Any]:
        """A `collate_fn` that passes a batch on whole."""
        return fetched.columns


class _Fetched(Sequence[dict[str, Any]]):
    """A batch by column, which a loader's default `collate_fn` can also see as a list of rows."""

    def __init__(self, columns: Mapping[str, Any], rows: int) -> None:
        self.columns, self._rows = columns, range(rows)

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[row] for row in self._rows[index]]
        row = self._rows[index]
        return {name: column[row] for name, column in self.columns.items()}


class IterableDataset(torch.utils.data.IterableDataset):
    """Batches of rows, shared out among ranks and workers. Use `DataLoader(it, batch_size=None)`.

    Each row comes once an epoch. Every rank gets the same number of batches, so none waits for
    another at the end; the rows for the last step are split evenly. If they are fewer than the
    ranks, that step is left out.
    """

    def __init__(
        self,
        dataset: LanceDataset | Uri,
        batch_size: int,
        *,
        columns: Columns | None = None,
        filter: Filter | None = None,
        shuffle: bool = False,
        seed: int = 0,
        drop_last: bool = False,
        rank: int | None = None,
        world_size: int | None = None,
        to_tensor_fn: Convert = to_tensors,
        dataset_options: Mapping[str, Any] | None = None,
    ) -> None:
        """`shuffle` permutes all the rows, by `seed` and epoch. `drop_last` keeps only whole steps.

        `rank` and `world_size` are by default those of `torch.distributed`, if it has been set up.
        """
        at_least(1, batch_size=batch_size)
        self._rank, self._ranks = _place(rank, world_size)
        self._rows, self._convert = _Rows(dataset, columns, filter, dataset_options), to_tensor_fn
        self._batch_size, self._drop_last = batch_size, drop_last
        self._seed = seed if shuffle else None
        # Shared, so that `set_epoch` also reaches workers that persist between epochs.
        self._epoch = torch.zeros((), dtype=torch.int64).share_memory_()

    def set_epoch(self, epoch: int) -> None:
        """Chooses the shuffle. Call it on every rank before each epoch."""
        self._epoch.fill_(epoch)

    def __len__(self) -> int:
        """The batches that this rank gets."""
        steps, rest = divmod(self._rows.count, self._batch_size * self._ranks)
        return steps + (rest >= self._ranks and not self._drop_last)

    def __iter__(self) -> Iterator[Any]:
        worker = torch.utils.data.get_worker_info()
        first, workers = (0, 1) if worker is None else (worker.id, worker.num_workers)
        count, per_step, order = self._rows.count, self._batch_size * self._ranks, None
        if self._seed is not None:
            order = np.random.default_rng([self._seed, int(self._epoch)]).permutation(count)
        for step in range(first, len(self), workers):
            in_step = np.arange(step * per_step, min((step + 1) * per_step, count))
            mine = np.array_split(in_step, self._ranks)[self._rank]
            yield self._convert(self._rows.fetch(mine if order is None else order[mine]))


def _place(rank: int | None, world_size: int | None) -> tuple[int, int]:
    if rank is None and world_size is None:
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            return torch.distributed.get_rank(), torch.distributed.get_world_size()
        return 0, 1
    if rank is None or world_size is None or not 0 <= rank < world_size:
        raise ValueError(f"need 0 <= rank < world_size, not rank={rank}, world_size={world_size}")
    return rank, world_size
