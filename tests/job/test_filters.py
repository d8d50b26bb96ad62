"""`--across` and `--before` through the whole job, against brute force."""

import math
from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests import brute
from tests.support import made_up_texts, pairs_in, rows, vectors_in, write_parquet
from tfidf_spark.errors import InputError
from tfidf_spark.stages.groups import _nested_form, _number_form

TEXTS = made_up_texts(60, words=30) + ["w1 w2 w3"] * 20
IDS = range(1, len(TEXTS) + 1)
COLUMNS = {
    "shop": [key % 2 for key in IDS],
    "source": [["a", "b", None][key % 3] for key in IDS],
    "day": [None if key % 11 == 0 else date(2020, 1, 30 - key // 3) for key in IDS],
}
SHOP, SOURCE, DAY = (dict(zip(IDS, values, strict=True)) for values in COLUMNS.values())


def corpus(path, part=slice(None)):
    return write_parquet(path, TEXTS[part], pa.array(IDS[part]), **{name: of[part] for name, of in COLUMNS.items()})


def test_all_filters_together_hold_in_a_run_and_in_its_increment(run, tmp_path):
    allows = brute.filtered_by(SHOP, SOURCE, DAY)
    options = {"within": "shop", "across": "source", "before": "day", "top_k": 2}
    first, _ = run(corpus(tmp_path / "old.parquet", slice(0, None, 3)), **options)
    assert pairs_in(first) == brute.pairs(vectors_in(first / "vectors"), 2, allows=allows)
    second, _ = run(corpus(tmp_path / "new.parquet", slice(1, None, 3)), extend=str(first))
    assert pairs_in(second) == brute.pairs(vectors_in(second / "vectors"), 2, allows=allows)


def test_clusters_and_unique_pairs_across_sources(run, tmp_path):
    output, _ = run(
        corpus(tmp_path / "in.parquet"), across="source", top_k=1, min_score=0.6, clusters=True, unique_pairs=True
    )
    vectors, allows = vectors_in(output / "vectors"), brute.filtered_by(across=SOURCE)
    best = {tuple(sorted(pair[:2])) for pair in brute.pairs(vectors, 1, threshold=0.6, allows=allows)}
    assert rows(output / "pairs", "id", "neighbor_id") == sorted(best)
    assert rows(output / "clusters") == brute.clusters(IDS, brute.pairs(vectors, "all", threshold=0.6, allows=allows))


@pytest.mark.slow
def test_clusters_connect_documents_of_which_one_is_before_the_other(run, tmp_path):
    output, _ = run(corpus(tmp_path / "in.parquet"), before="day", top_k=1, min_score=0.6, clusters=True)
    links = brute.pairs(vectors_in(output / "vectors"), "all", threshold=0.6, allows=brute.filtered_by(before=DAY))
    assert rows(output / "clusters") == brute.clusters(IDS, links)


@pytest.mark.parametrize(
    ("own", "others"),
    [
        (10, ["-20", "9.5", "10.0", "100"]),
        pytest.param(
            date(2020, 1, 2),
            [datetime(2020, 1, day, hour) for day in (1, 2) for hour in (0, 5)],
            marks=pytest.mark.slow,
        ),
    ],
)
def test_values_keep_their_order_across_types(run, tmp_path, own, others):
    other = write_parquet(tmp_path / "other.parquet", ["oak"] * 4 + ["elm"], when=[*others, None])
    output, _ = run(write_parquet(tmp_path / "in.parquet", ["oak elm"], when=[own]), against=str(other), before="when")
    assert rows(output / "pairs", "neighbor_id") == [(1,), (2,)]


@pytest.mark.slow
def test_a_column_with_no_order_is_refused(run, tmp_path):
    tags = pa.array([[("a", 1)], [("b", 2)]], pa.map_(pa.string(), pa.int64()))
    with pytest.raises(InputError, match="--before cannot order 'tags'"):
        run(write_parquet(tmp_path / "in.parquet", ["oak", "elm"], tags=tags), before="tags")


@given(st.lists(st.floats(allow_nan=False) | st.integers() | st.decimals(-2, 2, places=2), min_size=2, max_size=2))
def test_the_form_of_a_number_sorts_as_the_number_does(numbers):
    a, b = (Decimal(str(number)) for number in numbers)
    forms = [_number_form(str(number)) for number in numbers]
    assert (forms[0] < forms[1], forms[0] == forms[1]) == (a < b, a == b)
    assert forms[0] < _number_form(str(math.nan))


@given(st.lists(st.tuples(st.text("a! ", max_size=2), st.lists(st.integers(-12, 12), max_size=2)), min_size=2))
def test_the_form_of_a_struct_sorts_part_by_part(values):
    assert sorted(values, key=_nested_form) == sorted(values)


def test_numbers_in_a_csv_file_come_before_each_other_as_numbers(run, tmp_path):
    (source := tmp_path / "in.csv").write_text("id,text,price\na,oak,10\nb,oak,9.5\nc,oak,\nd,oak,unknown\n")
    output, _ = run(source, before="price", weighting="counts")
    assert rows(output / "pairs", "id", "neighbor_id") == [("a", "b"), ("a", "d"), ("b", "d")]
