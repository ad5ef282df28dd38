"""Pydantic models as rows."""

import enum
import pickle
import subprocess
import sys
import uuid
from datetime import date, datetime, time, timedelta, timezone
from typing import Annotated, Literal

import lance
import lance.pydantic
import pyarrow as pa
import pytest
from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model

import pennon
import pennon.pydantic
from pennon.errors import SchemaMismatchError
from pennon.pydantic import Vector, pydantic_to_schema


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


class Level(enum.IntEnum):
    LOW = 1


class Place(BaseModel):
    town: str
    colours: list[Colour | None] = []


def model_with(library):
    class TripHTTPLog(BaseModel):
        id: Annotated[int, Field(ge=0)]
        note: str | None = None
        vector: library.Vector(3)
        codes: library.Vector(2, pa.uint8(), nullable=False) = [1, 2]
        tokens: library.MultiVector(2) | None = None
        colour: Colour = Colour.RED
        level: Level = Level.LOW
        home: Place | None = None
        stops: list[Place] = []
        pair: tuple[float, ...] = (0.5, 1)
        day: date = date(2024, 2, 29)
        at: datetime = Field(datetime(2024, 1, 1), json_schema_extra={"tz": "UTC"})
        raw: bytes = Field(b"\0", alias="RAW")

    return TripHTTPLog


Trip, TheirTrip = model_with(pennon.pydantic), model_with(lance.pydantic)


def trips(model, ids):
    for id in ids:
        place = Place(town=f"t{id}", colours=[Colour.BLUE, None][: id % 3])
        more = {"home": place, "stops": [place] * 2, "tokens": [[id, 0.1]], "colour": "blue"}
        yield model(id=id, vector=[id, 0.1, -1], **(more if id % 2 else {}))


@pytest.mark.filterwarnings("ignore:Pydantic serializer")
@pytest.mark.parametrize("given", [list, iter])
def test_models_make_the_table_that_pylance_makes(given, tmp_path, monkeypatch):
    monkeypatch.setattr("pennon._input._BATCH_ROWS", 7)
    theirs = lance.write_dataset(list(trips(TheirTrip, range(50))), "memory://")
    ds = pennon.write_dataset(given(trips(Trip, range(30))), tmp_path)
    ds.insert(given(trips(Trip, range(30, 49))))
    ds.insert(next(trips(Trip, [49])))
    assert ds.schema == theirs.schema == pydantic_to_schema(Trip)
    assert lance.dataset(tmp_path).to_table().to_pylist() == theirs.to_table().to_pylist()


def test_models_are_merged_and_become_columns():
    Row = create_model("Row", id=int, v=list[float], tag=(str | None, None))
    schema = pa.schema({"id": pa.int32(), "v": pa.list_(pa.float32(), 1), "tag": pa.string()})
    ds = pennon.write_dataset([Row(id=1, v=[0.1], tag="a")], "memory://", schema)
    ds.insert([Row(id=2, v=[0.1])])
    Change = create_model("Change", id=int, tag=Colour)
    ds.merge_insert("id").when_matched_update_all().execute([Change(id=2, tag="red")])
    Score = create_model("Score", score=(float | None, None))
    ds.add_columns([Score(), Score()])
    assert ds.schema == schema.append(pa.field("score", pa.float64()))
    assert ds.to_table().sort_by("id")["tag"].to_pylist() == ["a", "red"]


def test_types_that_pylance_lacks_come_back():
    values = {
        "key": (uuid.UUID, uuid.UUID(int=7)),
        "clock": (time, time(1, 2)),
        "span": (timedelta, timedelta(3)),
        "kind": (Literal["a", "b"], "b"),
        "tags": (set[str], {"x"}),
        "counts": (dict[str, int], {"k": 1}),
        "at": (datetime, datetime(2024, 1, 1, 1, tzinfo=timezone(timedelta(hours=1)))),
    }
    row = create_model("Row", **values)()
    ds = pennon.write_dataset([row], "memory://")
    ds.insert([row])
    changed = {"tags": ["x"], "counts": [("k", 1)], "at": datetime(2024, 1, 1)}
    assert ds.to_table().to_pylist() == [dict(row) | changed] * 2


def test_rows_that_would_lose_fields_are_refused(tmp_path):
    class Town(Place):
        people: int = 0

    class Open(BaseModel):
        model_config = ConfigDict(extra="allow")
        id: int

    class Tree(BaseModel):
        below: list["Tree"]

    for rows, error, words in [
        ([Place(town="a"), Town(town="b")], TypeError, r"data\[1\] must be an instance of Place"),
        ([Place(town="a"), {"town": "b"}], TypeError, "not dict"),
        ([Open(id=1, more=2)], SchemaMismatchError, "more"),
        ([Tree(below=[])], TypeError, "contains itself"),
        ([create_model("Odd", n=int | str)(n=1)], TypeError, "Odd.n: unsupported"),
    ]:
        with pytest.raises(error, match=words):
            pennon.write_dataset(rows, tmp_path / "t")
    assert not (tmp_path / "t").exists()


def test_a_vector_checks_its_length_and_pickles():
    Row = create_model("Row", v=Vector(2))
    assert pickle.loads(pickle.dumps(Row(v=(1, 2)).v)) == [1, 2]
    with pytest.raises(ValidationError, match="at least 2"):
        Row(v=[1])


def test_a_table_is_named_after_its_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pennon.LanceDataset.from_pydantic_model(Trip, trips(Trip, [1]))
    pennon.LanceDataset.from_pydantic_model(Trip, list(trips(Trip, [2])), mode="append")
    theirs = lance.LanceDataset.from_pydantic_model(
        TheirTrip, list(trips(TheirTrip, [3])), mode="append"
    )
    assert theirs.to_table()["id"].to_pylist() == [1, 2, 3]
    for model, rows, error in (
        (int, [1], TypeError),
        (Trip, [{}], TypeError),
        (Trip, [], ValueError),
    ):
        with pytest.raises(error):
            pennon.LanceDataset.from_pydantic_model(model, rows, "memory://")


def test_other_writes_do_not_import_pydantic():
    code = (
        "import sys, pennon, pennon.file, pennon.namespace;"
        "pennon.write_dataset(iter([{'a': 1}]), 'memory://');"
        "assert not {'pydantic', 'lance_namespace'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
