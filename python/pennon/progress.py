"""What a long call reports as it goes."""

from dataclasses import dataclass
from typing import Literal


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
