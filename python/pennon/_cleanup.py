"""The part of `LanceDataset` that removes old versions, and the rules and results of that."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from pennon import _pennon
from pennon._arguments import Extras, at_least
from pennon._reading import Reading

_CLEANUP = Extras(hints="delete_concurrency")
_FILE_KINDS = {"Blob": "data", "Temporary": "temporary_manifest"}


class CleanupRule:
    """A `KeepOne` or a `RemoveAll`."""


@dataclass(frozen=True)
class KeepOne(CleanupRule):
    """Of versions `older_than` the latest by two days or more, keeps one in each interval."""

    per_interval: timedelta
    older_than: timedelta = timedelta(days=2)


@dataclass(frozen=True)
class RemoveAll(CleanupRule):
    older_than: timedelta


@dataclass(frozen=True)
class CleanupPolicy:
    """Rules by ascending age. Only the last may be a `RemoveAll`."""

    rules: Sequence[CleanupRule] = (RemoveAll(timedelta(days=14)),)


@dataclass(frozen=True)
class CleanupStats:
    """What `cleanup_old_versions` removed."""

    bytes_removed: int
    old_versions: int
    data_files_removed: int
    transaction_files_removed: int
    index_files_removed: int
    deletion_files_removed: int
    failed_deletes: int = 0  # Always: a file that cannot be removed raises an error.


@dataclass(frozen=True)
class ExpireVersionsStats:
    versions_removed: int
    versions_retained: int
    bytes_removed: int
    failed_deletes: int = 0


@dataclass(frozen=True)
class CleanupCandidateFile:
    path: str
    kind: str
    unverified: bool
    size_bytes: int


@dataclass(frozen=True)
class CleanupReferencedBranch:
    name: str
    referenced_version: int
    cleanup_candidate: bool


@dataclass(frozen=True)
class CleanupExplanation:
    read_version: int
    stats: CleanupStats
    candidate_files: list[CleanupCandidateFile]
    candidate_files_truncated: bool
    candidate_file_limit: int
    referenced_branches: list[CleanupReferencedBranch]
    warnings: list[str]


@dataclass
class _Plan:
    """The library's `CleanupOptions`."""

    older_than: timedelta | None
    error_if_tagged: bool
    delete_rate_limit: int | None = None
    retain_versions: int | None = None
    versions: Iterable[int] | None = None
    delete_unverified: bool = False
    before_version: int | None = None
    thinning: Sequence[tuple[timedelta, timedelta]] = ()
    keep_one_per: timedelta | None = None
    dry_run: bool = False

    def __post_init__(self) -> None:
        at_least(0, before_version=self.before_version)
        at_least(1, retain_versions=self.retain_versions, delete_rate_limit=self.delete_rate_limit)
        self.versions = None if self.versions is None else list(self.versions)

    def under(self, keep_one: KeepOne | None, policy: CleanupPolicy | None) -> "_Plan":
        rules: list[Any] = [] if keep_one is None else [keep_one]
        if policy is not None:
            if rules or self.older_than is not None:
                raise ValueError("policy cannot be combined with older_than or keep_one")
            rules += policy.rules
            if not rules:
                raise ValueError("a policy needs at least one rule")
            if isinstance(rules[-1], RemoveAll):
                self.older_than = rules.pop().older_than
        for rule in rules:
            if policy is not None and isinstance(rule, RemoveAll):
                raise ValueError("RemoveAll must be the last rule")
            if not isinstance(rule, KeepOne):
                raise TypeError(f"expected a KeepOne, not {type(rule).__name__}")
        self.thinning = [(rule.per_interval, rule.older_than) for rule in rules]
        return self


class Cleaning(Reading):
    def cleanup_old_versions(
        self,
        older_than: timedelta | None = None,
        retain_versions: int | None = None,
        *,
        delete_unverified: bool = False,
        error_if_tagged_old_versions: bool = True,
        delete_rate_limit: int | None = None,
        versions: Iterable[int] | None = None,
        keep_one: KeepOne | None = None,
        policy: CleanupPolicy | None = None,
        dry_run: bool = False,
        **options: Any,
    ) -> CleanupStats:
        """Removes old versions of this branch, and the files that only they needed.

        A version goes if it meets every condition given, or, with none, if it is over two weeks
        old. The latest stays, and so does any that a tag or a branch needs. Writers may go on.

        Args:
            older_than: Only versions of this age or more.
            retain_versions: Keep this many of the newest.
            versions: Only these.
            keep_one: Also thin out the versions that are too young for `older_than`.
            policy: Several such rules, in place of `keep_one` and `older_than`.
            delete_unverified: Also remove files of no version that are under seven days old.
                Safe only while nothing is writing.
            error_if_tagged_old_versions: Fail, and remove nothing, if only a tag saves a version.
            delete_rate_limit: The most files to delete in a second.
            dry_run: Only count.
        """
        _CLEANUP.check("cleanup_old_versions", options)
        plan = _Plan(
            older_than,
            error_if_tagged_old_versions,
            delete_rate_limit,
            retain_versions,
            versions,
            delete_unverified,
            dry_run=dry_run,
        )
        return CleanupStats(*_pennon.History(self._table).cleanup(plan.under(keep_one, policy)))

    def explain_cleanup_old_versions(
        self,
        older_than: timedelta | None = None,
        retain_versions: int | None = None,
        *,
        delete_unverified: bool = False,
        error_if_tagged_old_versions: bool = True,
        delete_rate_limit: int | None = None,
        versions: Iterable[int] | None = None,
        include_files: bool = False,
        max_files: int = 1000,
        keep_one: KeepOne | None = None,
        policy: CleanupPolicy | None = None,
    ) -> CleanupExplanation:
        """What `cleanup_old_versions` would remove; with `include_files`, up to `max_files`."""
        at_least(1, max_files=max_files)
        table, tagged = self._table, error_if_tagged_old_versions
        plan = _Plan(older_than, tagged, None, retain_versions, versions, delete_unverified)
        counts, files, forks = _pennon.History(table).explain_cleanup(plan.under(keep_one, policy))
        shown = [
            CleanupCandidateFile(
                f"{table.uri}/{path}", _FILE_KINDS.get(kind, kind.lower()), unverified, size
            )
            for path, kind, unverified, size in files[: max_files if include_files else 0]
        ]
        is_cut = include_files and len(files) > max_files
        return CleanupExplanation(
            table.version,
            CleanupStats(*counts),
            shown,
            is_cut,
            max_files,
            [CleanupReferencedBranch(*fork) for fork in forks],
            [f"candidate_files truncated to {max_files} of {len(files)}"] if is_cut else [],
        )

    def expire_versions(
        self,
        before: timedelta | None = None,
        before_version: int | None = None,
        *,
        keep_one_per: timedelta | None = None,
        error_if_tagged_old_versions: bool = True,
        delete_rate_limit: int | None = None,
    ) -> ExpireVersionsStats:
        """Removes the manifests of old versions, and leaves their files to a later cleanup.

        Args:
            before: Only versions of this age or more.
            before_version: Only those with a lower number. Without either, none is removed.
            keep_one_per: Of those, spare the newest in each such interval, of an hour or more.
        """
        plan = _Plan(
            before,
            error_if_tagged_old_versions,
            delete_rate_limit,
            before_version=before_version,
            keep_one_per=keep_one_per,
        )
        past = _pennon.History(self._table)
        size, removed, *_ = past.expire_versions(plan)
        return ExpireVersionsStats(removed, len(past.version_numbers()), size)
