"""SQL on one version of a table. DuckDB runs it, and can reach nothing but what it is handed."""

from __future__ import annotations

import copy
import json
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.dataset

from pennon import _batching, _expression
from pennon._arguments import at_least
from pennon._reading import Reading
from pennon._retyping import retyped
from pennon.errors import InvalidInputError, PennonError

Parameters: TypeAlias = "Sequence[Any] | Mapping[str, Any] | pa.RecordBatch"

_SETTINGS = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    # As in pylance.
    "integer_division": True,
    "default_null_order": "nulls_last_on_asc_first_on_desc",
}
_ROW_KEYS = {"with_row_id": "_rowid", "with_row_address": "_rowaddr"}
_LOCK = "SET enable_external_access = false; SET lock_configuration = true"
# A name in backticks, or anything in which a backtick is only a character.
_QUOTED = re.compile(
    r"""`(?P<name>(?:[^`]|``)*)`
    | [eE]'(?:[^'\\]|\\.|'')*' | \w[\w$]* | '[^']*' | "[^"]*"
    | (?P<tag>\$(?:[^\W\d]\w*)?\$).*?(?P=tag) | --[^\r\n]* | /\*.*?\*/""",
    re.VERBOSE | re.DOTALL,
)


def _without_halves(schema: pa.Schema) -> pa.Schema:
    return retyped(schema, lambda kind: pa.float32() if kind == pa.float16() else kind)


class _Widened(Reading):
    """A dataset with float32 for its float16. DuckDB lacks that, and would refuse every query."""

    def __init__(self, dataset: Reading) -> None:
        self._own, self._wide = dataset, _without_halves(dataset.schema)

    @property
    def schema(self) -> pa.Schema:
        return self._wide

    def scanner(self, columns: Any = None, filter: Any = None, *_: Any, **__: Any) -> Any:
        own = self._own.schema
        tested = [] if filter is None else _expression.columns(filter, own)
        if all(own.field(name) == self._wide.field(name) for name in tested):
            rows, filter = self._own.scanner(columns, filter).to_reader(), None
        else:
            names = None if columns is None else list(dict.fromkeys([*columns, *tested]))
            rows = self._own.scanner(names).to_reader()
        rows = rows.cast(_without_halves(rows.schema))
        return pyarrow.dataset.Scanner.from_batches(rows, columns=columns, filter=filter)


@dataclass
class SqlQuery:
    """Made by `SqlQueryBuilder.build`. It can be run again."""

    _dataset: Any
    _sql: str
    _table_name: str = "dataset"
    _parameters: dict[str, Any] = field(default_factory=dict)
    _scan_options: dict[str, Any] = field(default_factory=dict)
    _others: tuple[tuple[str, pa.Table], ...] = ()
    _batch_size: int = 65_536

    def to_batch_records(self) -> list[pa.RecordBatch]:
        """The whole result."""
        return list(self._run())[1:]

    def to_stream_reader(self) -> pa.RecordBatchReader:
        batches = self._run()
        return pa.RecordBatchReader.from_batches(next(batches), batches)

    def _run(self) -> Iterator[Any]:
        """Gives the schema, and then the batches."""
        duckdb = _duckdb()
        with ExitStack() as stack:
            stack.enter_context(_our_errors(duckdb))
            spill = stack.enter_context(tempfile.TemporaryDirectory(prefix="pennon-"))
            connection = duckdb.connect(config=_SETTINGS | {"temp_directory": spill})
            stack.enter_context(connection).execute(_LOCK)
            self._register(connection)
            relation = self._relation(duckdb, connection)
            kinds = list(map(str, relation.types))
            reader = stack.enter_context(relation.to_arrow_reader(self._batch_size))
            schema = pa.schema(map(_as_in_pylance, reader.schema, kinds))
            yield schema
            if "batch_size_bytes" not in self._scan_options:
                reader = _batching.exactly(reader, self._batch_size, _batching.apart)
            for batch in reader:
                yield pa.record_batch(batch.columns, schema=schema)

    def _relation(self, duckdb: Any, connection: Any) -> Any:
        sql = _QUOTED.sub(_in_double_quotes, self._sql)
        statements = connection.extract_statements(sql)
        kinds = duckdb.StatementType.SELECT, duckdb.StatementType.EXPLAIN
        if len(statements) != 1 or statements[0].type not in kinds:
            raise InvalidInputError("sql() takes one SELECT, and cannot change the table")
        named = statements[0].named_parameters
        values = {name: value for name, value in self._parameters.items() if name in named}
        relation = connection.sql(sql, params=values)
        keys = [name for option, name in _ROW_KEYS.items() if self._scan_options.get(option)]
        keys = [name for name in keys if name not in relation.columns]
        if keys and (wider := _also_selecting(keys, sql, connection)):
            with suppress(
                duckdb.BinderException
            ):  # It aggregates, or a subquery has left them out.
                return connection.sql(wider, params=values)
        return relation

    def _register(self, connection: Any) -> None:
        dataset, own = copy.copy(self._dataset), _unquoted(self._table_name)
        dataset._scan_defaults = dataset._scan_defaults | self._scan_options
        has_halves = _without_halves(dataset.schema) != dataset.schema
        connection.register(own, _Widened(dataset) if has_halves else dataset)
        for name, rows in self._others:
            if _unquoted(name).lower() == own.lower():
                raise InvalidInputError(f"register_arrow: {name!r} would hide the dataset itself")
            connection.register(_unquoted(name), rows)


class SqlQueryBuilder:
    """Made by `LanceDataset.sql`. Each method sets one thing, and returns the builder."""

    def __init__(self, dataset: Any, sql: str) -> None:
        self._query = SqlQuery(dataset, sql)

    def parameters(self, parameters: Parameters) -> SqlQueryBuilder:
        """A sequence for `$1`, `$2` and so on; a dict, or a batch of one row, for `$name`."""
        if isinstance(parameters, pa.RecordBatch):
            if len(parameters) != 1:
                raise ValueError(f"a batch of parameters has one row, not {len(parameters)}")
            parameters = {name: parameters[name][0] for name in parameters.schema.names}
        elif isinstance(parameters, Sequence) and not isinstance(parameters, str | bytes):
            parameters = {str(number): value for number, value in enumerate(parameters, 1)}
        elif not isinstance(parameters, Mapping):
            found = type(parameters).__name__
            raise TypeError(f"parameters must be a sequence, a dict or a RecordBatch, not {found}")
        self._query._parameters = {
            name: value.as_py() if isinstance(value, pa.Scalar) else value
            for name, value in parameters.items()
        }
        return self

    def table_name(self, table_name: str) -> SqlQueryBuilder:
        """What the query calls the table, in place of `dataset`."""
        self._query._table_name = table_name
        return self

    def with_row_id(self, with_row_id: bool = True) -> SqlQueryBuilder:
        """Gives the table the column `_rowid`, and the result too if its rows are the table's."""
        return self._scanning(with_row_id=with_row_id)

    def with_row_addr(self, with_row_addr: bool = True) -> SqlQueryBuilder:
        """The same for `_rowaddr`."""
        return self._scanning(with_row_address=with_row_addr)

    def blob_handling(self, blob_handling: str) -> SqlQueryBuilder:
        """As in `LanceDataset.scanner`."""
        return self._scanning(blob_handling=blob_handling)

    def register_arrow(self, name: str, data: pa.Table | pa.RecordBatchReader) -> SqlQueryBuilder:
        """Another table for the query. It is read into memory now."""
        self._query._others += ((name, pa.table(data)),)
        return self

    def batch_size(self, batch_size: int) -> SqlQueryBuilder:
        """The most rows in a batch of the result."""
        at_least(1, batch_size=batch_size)
        self._query._batch_size = batch_size
        return self

    def batch_size_bytes(self, batch_size_bytes: int) -> SqlQueryBuilder:
        """The most bytes in a batch that is read from the table."""
        return self._scanning(batch_size_bytes=batch_size_bytes)

    def _scanning(self, **options: Any) -> SqlQueryBuilder:
        self._query._dataset.scanner(**options)  # Checks them.
        self._query._scan_options = self._query._scan_options | options
        return self

    def build(self) -> SqlQuery:
        return copy.copy(self._query)


def _duckdb() -> Any:
    try:
        import duckdb
    except ImportError:
        raise ImportError("sql() needs DuckDB: pip install 'pennon[sql]'") from None
    return duckdb


@contextmanager
def _our_errors(duckdb: Any) -> Iterator[None]:
    try:
        yield
    except (duckdb.ProgrammingError, duckdb.DataError, duckdb.PermissionException) as error:
        raise InvalidInputError(str(error)) from None
    except duckdb.Error as error:
        raise PennonError(str(error)) from None


def _also_selecting(columns: list[str], sql: str, connection: Any) -> str | None:
    """The query with further columns at the end, unless it plainly joins or groups rows."""

    def call(function: str, text: str) -> Any:
        return connection.sql(f"SELECT {function}($1)", params=[text]).fetchall()[0][0]

    texts = sql, f"SELECT {', '.join(columns)}"
    tree, more = (json.loads(call("json_serialize_sql", text)) for text in texts)
    match tree:
        case {"statements": [{"node": {"type": "SELECT_NODE", "group_sets": []} as node}]} if (
            node["aggregate_handling"] == "STANDARD_HANDLING"
            and node["from_table"]["type"] != "JOIN"
            and all(modifier["type"] != "DISTINCT_MODIFIER" for modifier in node["modifiers"])
            and all(column["class"] != "WINDOW" for column in node["select_list"])
        ):
            node["select_list"] += more["statements"][0]["node"]["select_list"]
            return str(call("json_deserialize_sql", json.dumps(tree)))
    return None


def _in_double_quotes(found: re.Match[str]) -> str:
    if found["name"] is None:
        return found[0]
    return '"' + found["name"].replace("``", "`").replace('"', '""') + '"'


def _unquoted(name: str) -> str:
    return name[1:-1].replace('""', '"') if len(name) > 2 and name[0] == name[-1] == '"' else name


def _as_in_pylance(column: pa.Field, kind: str) -> pa.Field:
    """DuckDB's sums of integers have 128 bits, and would come as decimals."""
    column = column.with_name("count(*)") if column.name == "count_star()" else column
    return column.with_type(pa.int64()) if kind == "HUGEINT" else column
