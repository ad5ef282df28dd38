"""Running a change so that the caller's `progress=` hears of its steps."""

import json
from collections.abc import Callable
from typing import Any, TypeVar

from pennon import _pennon
from pennon._metadata import FragmentMetadata
from pennon.progress import FragmentWriteProgress

Result = TypeVar("Result")
# Gets the rows that are done, and how many there are.
RowProgress = Callable[[int, int], object]


def of_rows(progress: RowProgress | None, work: Callable[[], Result]) -> Result:
    if progress is None:
        return _run({}, work)
    if not callable(progress):
        raise TypeError(f"progress must be a function of two numbers, not {type(progress)}")
    return _run({"rows": lambda counts: progress(*counts)}, work)


def of_fragments(progress: FragmentWriteProgress | None, work: Callable[[], Result]) -> Result:
    if progress is None:
        return _run({}, work)
    if not (hasattr(progress, "begin") and hasattr(progress, "complete")):
        raise TypeError(f"progress must be a FragmentWriteProgress, not {type(progress)}")
    return _run(
        {
            "begin": lambda fragment: progress.begin(FragmentMetadata.from_json(fragment)),
            "complete": lambda fragment: progress.complete(FragmentMetadata.from_json(fragment)),
        },
        work,
    )


def _run(listeners: dict[str, Callable[[Any], object]], work: Callable[[], Result]) -> Result:
    """Even without listeners it keeps the steps from those of a change that this one is within."""

    def listen(step: str) -> None:
        name, value = json.loads(step)
        if name in listeners:
            listeners[name](value)

    return _pennon.with_progress(listen if listeners else None, work)
