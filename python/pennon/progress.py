"""What a long call reports as it goes."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from pennon._metadata import FragmentMetadata


class FragmentWriteProgress(ABC):
    """The `progress=` of a write. What a method raises stops the write."""

    @abstractmethod
    def begin(self, fragment: FragmentMetadata, **kwargs: Any) -> None:
        """A fragment's file is about to get rows. The one before may not be complete yet."""

    @abstractmethod
    def complete(self, fragment: FragmentMetadata, **kwargs: Any) -> None:
        """It has them all. The write may still fail."""


class NoopFragmentWriteProgress(FragmentWriteProgress):
    def begin(self, fragment: FragmentMetadata, **kwargs: Any) -> None:
        pass

    def complete(self, fragment: FragmentMetadata, **kwargs: Any) -> None:
        pass


@dataclass(frozen=True)
class IndexProgress:
    """One event of the build of an index. The stages are `load_data` and `write_index`."""

    event: Literal["start", "progress", "complete"]
    stage: str
    completed: int | None = None
    total: int | None = None
    unit: str = ""

    @property
    def fraction(self) -> float | None:
        """How much of the stage is done, from 0 to 1, if that is known."""
        return self.completed / self.total if self.total and self.completed is not None else None
