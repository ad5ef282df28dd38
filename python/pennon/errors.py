"""The exceptions that Pennon raises.

For one and the same mistake pylance raises `OSError` from some calls and `ValueError` from others.
These are both, so a handler written for pylance still catches them.
"""


class PennonError(OSError, ValueError):
    """The base of all the others, and by itself a failure of storage."""


class NotFoundError(PennonError):
    """There is no such table, version, tag or file."""


class AlreadyExistsError(PennonError):
    """The table, tag or index to be created is there already."""


class IndexNotFoundError(NotFoundError, KeyError, RuntimeError):
    """The table has no index of that name."""


class IndexExistsError(AlreadyExistsError, RuntimeError):
    """Another index has that name."""


class InvalidInputError(PennonError):
    """An argument or the data is wrong: an unknown column, a malformed filter."""


class SchemaMismatchError(InvalidInputError):
    """The data does not fit the table's schema."""


class NotVectorsError(SchemaMismatchError, TypeError):
    """The column to be searched holds no vectors."""


class ColumnNotFoundError(InvalidInputError, KeyError):
    """The table has no such column to index."""


class OutOfRangeError(InvalidInputError, IndexError):
    """A row number, id or address names no row."""


class NegativeRowError(OutOfRangeError, OverflowError):
    """A row number is negative."""


class DeletedRowError(OutOfRangeError, NotImplementedError):
    """A blob was asked of a row that is deleted, or of an id that no row has."""


class UnsupportedError(PennonError, NotImplementedError):
    """The table or the call needs something that Pennon does not implement."""


class IndexArgumentError(UnsupportedError, TypeError):
    """That kind of index does not take such a column, or such an option."""


class CommitConflictError(PennonError):
    """Another writer made a change that this one cannot follow."""

    retryable = False


class RetryableConflictError(CommitConflictError):
    """Other writers kept getting ahead. The change can be made again on the latest version."""

    retryable = True


class UnconfirmedCommitError(PennonError):
    """Storage failed during a commit, which may have happened. Look before trying again."""


class CorruptionError(PennonError):
    """Stored bytes break the format or fail their checksum."""
