"""Functions that compute new columns, for `LanceDataset.add_columns`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from pennon._arguments import Uri


@dataclass(frozen=True)
class BatchUDF:
    """A function of a batch, and the schema that its results are converted to."""

    func: Callable[[pa.RecordBatch], Any]
    output_schema: pa.Schema | None = None
    checkpoint_file: Uri | None = None

    def __call__(self, batch: pa.RecordBatch) -> Any:
        return self.func(batch)


def batch_udf(
    output_schema: pa.Schema | None = None, checkpoint_file: Uri | None = None
) -> Callable[[Callable[[pa.RecordBatch], Any]], BatchUDF]:
    """Declares the schema of a function's results, which by default is that of the first.

    `checkpoint_file` keeps the results until the columns are written, so that the same call on the
    same version of the table can go on where a failed one stopped.
    """
    return lambda func: BatchUDF(func, output_schema, checkpoint_file)
