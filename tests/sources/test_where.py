import datetime as dt

import polars as pl
import pytest

import ifscale
from ifscale.errors import DataError, SpecError

TABLE = pl.DataFrame(
    {
        "n": [1, 2, 3, None],
        "zip code": ["007", "7", "it's", None],
        "day": [dt.date(2025, 1, day) for day in (1, 2, 3, 4)],
        "*": [0, 1, 2, 3],
    }
)


@pytest.mark.parametrize(
    ("where", "param", "kept"),
    [
        ("n <> 2", None, [0, 2]),
        ("n IS NULL OR n < :n -- :not", {"n": "1.5"}, [0, 3]),
        ("n IN (:a, :b)", {"a": "1", "b": 3}, [0, 2]),
        ('"zip code" = :z', {"z": "007"}, [0]),
        ('"zip code" = :z', {"z": "'7'"}, [1]),
        ('"zip code" = :z', {"z": "it's"}, [2]),
        ("day >= '2025-01-03'", None, [2, 3]),
        ("day BETWEEN :d AND :d", {"d": "2025-01-02"}, [1]),
        ("1 = 1", None, [0, 1, 2, 3]),
    ],
)
def test_rows_are_chosen_by_columns_that_are_not_audited(where, param, kept, read, shrink_chunks):
    shrink_chunks(chunk_rows=3)
    found = read(frame=TABLE, where=where, param=param, columns=["*"])
    assert found.to_dict(as_series=False) == {"*": kept}


@pytest.mark.parametrize(
    ("keys", "kind", "message"),
    [
        ({"where": "dai > 1"}, SpecError, "no column 'dai'.*day"),
        ({"where": "n >"}, SpecError, "Cannot apply where"),
        ({"where": "n > 1) LIMIT (1"}, SpecError, "Cannot apply where"),
        ({"where": '"zip code" > 1'}, SpecError, "Cannot apply where"),
        ({"where": "n > :low"}, SpecError, "--param low=VALUE"),
        ({"param": {"low": 1}}, SpecError, "'low' is not used"),
        ({"where": "n > 9"}, DataError, "No row meets"),
        ({"table": "t"}, SpecError, "need a database URI"),
    ],
)
def test_mistakes_are_named(keys, kind, message, read):
    with pytest.raises(kind, match=message):
        read(frame=TABLE, columns=["n"], **keys)


def test_a_filtered_file_is_explained_from_the_same_rows(people, tmp_path):
    people.write_csv(tmp_path / "t.csv")
    roles = {"decision": "approved", "id": "id", "features": ["age", "region"]}
    choice = {"where": "year = :year", "param": {"year": 2025}}
    from_file = ifscale.audit(tmp_path / "t.csv", **roles, **choice)
    from_frame = ifscale.audit(people.filter(year=2025), **roles)
    assert str(from_file.explain(250)) == str(from_frame.explain(250))
