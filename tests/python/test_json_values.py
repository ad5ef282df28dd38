"""A JSON column gives back the numbers that it was given, or refuses them."""

import json
import random
from decimal import Decimal

import lance
import pyarrow as pa
import pytest

import pennon


def table_of(texts):
    return pa.table({"j": pa.array(texts, pa.json_())})


def exactly(texts):
    return [json.loads(text, parse_float=Decimal) for text in texts]


def test_numbers_keep_their_digits_and_pylance_rounds_them(tmp_path):
    rng = random.Random(5)

    def number():
        whole = rng.randrange(10 ** rng.randint(1, 36))
        fraction = f".{rng.randrange(10**36):036}"[: rng.randint(2, 37)]
        return rng.choice(["", "-"]) + str(whole) + rng.choice(["", fraction])

    edges = [2**63, 2**64 - 1, 2**64, -(2**63) - 1, 2**127, 10**75, 0.1, 1e308, 5e-324, "1E+2"]
    numbers = [*edges, "1.00000000000000000001e-5", *(number() for _ in range(20_000))]
    texts = [f'{{"n": {n}, "l": [{n}, "{n}"]}}' for n in numbers]
    pennon.write_dataset(table_of(texts), tmp_path, max_rows_per_file=8000)
    assert exactly(pennon.dataset(tmp_path).to_table()["j"].to_pylist()) == exactly(texts)
    theirs = lance.dataset(tmp_path).to_table({"j": "j", "n": "json_get_float(j, 'n')"})
    rounded = pytest.approx(list(map(float, numbers)), rel=1e-14, abs=0)
    assert [json.loads(text)["n"] for text in theirs["j"].to_pylist()] == rounded
    assert theirs["n"].to_pylist() == rounded


@pytest.mark.parametrize("number", ["1" * 80, "0." + "12" * 50, "1e400", "1e-400", "NaN"])
def test_a_number_that_cannot_be_kept_is_refused(tmp_path, number):
    with pytest.raises(ValueError, match=r"j.*row 1"):
        pennon.write_dataset(table_of(["1", f"[{number}]"]), tmp_path / "t")
    assert not (tmp_path / "t" / "_versions").exists()
