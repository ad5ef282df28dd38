"""Compaction in parts: plan it once, run its tasks anywhere, and commit what they give."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, TypedDict, TypeVar

from pennon import _pennon
from pennon._committing import Committing
from pennon._metadata import FragmentMetadata
from pennon._operations import LanceOperation
from pennon._optimizer import CompactionMetrics, CompactPlan, DatasetOptimizer
from pennon._reading import Reading

__all__ = [
    "Compaction",
    "CompactionMetrics",
    "CompactionOptions",
    "CompactionPlan",
    "CompactionTask",
    "RewriteResult",
]

Part = TypeVar("Part", bound="_Part")


class CompactionOptions(TypedDict, total=False):
    """The arguments of `ds.optimize.compact_files`."""

    target_rows_per_fragment: int | None
    max_bytes_per_file: int | None
    materialize_deletions: bool | None
    materialize_deletions_threshold: float | None
    excluded_fragment_ids: list[int] | None


@dataclass(frozen=True)
class _Part:
    """It pickles, and converts to JSON."""

    _data: dict[str, Any] = field(repr=False)

    @property
    def read_version(self) -> int:
        return int(self._data["read_version"])

    def json(self) -> str:
        return json.dumps(self._data)

    @classmethod
    def from_json(cls: type[Part], text: str, /) -> Part:
        return cls(json.loads(text))

    def _fragments(self, name: str) -> list[FragmentMetadata]:
        return [FragmentMetadata.from_json(fragment) for fragment in self._data[name]]


class RewriteResult(_Part):
    @property
    def original_fragments(self) -> list[FragmentMetadata]:
        return self._fragments("old_fragments")

    @property
    def new_fragments(self) -> list[FragmentMetadata]:
        return self._fragments("new_fragments")

    @property
    def metrics(self) -> CompactionMetrics:
        return _metrics([self])


class CompactionTask(_Part):
    kind = "rewrite_fragments"

    @property
    def fragments(self) -> list[FragmentMetadata]:
        return self._fragments("fragments")

    def execute(self, dataset: Reading) -> RewriteResult:
        """Writes the new fragments, from the version that was planned on, and commits nothing."""
        done = _pennon.Changes(dataset._table).run_compaction_task(self.json())
        return RewriteResult(json.loads(done) | {"read_version": self.read_version})


class CompactionPlan(_Part):
    @property
    def tasks(self) -> list[CompactionTask]:
        return [CompactionTask(task) for task in self._data["tasks"]]

    def num_tasks(self) -> int:
        return len(self._data["tasks"])


class Compaction:
    @staticmethod
    def execute(dataset: Reading, options: CompactionOptions) -> CompactionMetrics:
        """All three steps in this process."""
        return DatasetOptimizer(dataset).compact_files(**options)

    @staticmethod
    def plan(dataset: Reading, options: CompactionOptions) -> CompactionPlan:
        table, plan = dataset._table, CompactPlan.of("Compaction.plan", options)
        tasks = json.loads(_pennon.Changes(table).plan_compaction(plan))
        return CompactionPlan({"read_version": table.version, "tasks": tasks})

    @staticmethod
    def commit(
        dataset: Reading,
        rewrites: Iterable[RewriteResult],
        options: CompactionOptions | None = None,
    ) -> CompactionMetrics:
        """Makes one version of the results of any of a plan's tasks, and moves `dataset` to it."""
        CompactPlan.of("Compaction.commit", options or {})
        rewrites = list(rewrites)
        if rewrites:
            if len({done.read_version for done in rewrites}) > 1:
                raise ValueError("the results are of several plans; commit those of each together")
            groups = [
                LanceOperation.RewriteGroup(r.original_fragments, r.new_fragments) for r in rewrites
            ]
            made = Committing.commit(
                dataset, LanceOperation.Rewrite(groups), rewrites[0].read_version
            )
            dataset._move(lambda table: table.checkout(made.version))
        return _metrics(rewrites)


def _metrics(rewrites: list[RewriteResult]) -> CompactionMetrics:
    old = [fragment for done in rewrites for fragment in done.original_fragments]
    new = [fragment for done in rewrites for fragment in done.new_fragments]
    files = (sum(len(it.files) + bool(it.deletion_file) for it in side) for side in (old, new))
    return CompactionMetrics(len(old), len(new), *files)
