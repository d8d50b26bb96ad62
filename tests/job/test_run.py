"""Whole runs, read back with no Spark."""

import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests import brute
from tests.support import made_up_texts, pairs_in, rows, vectors_in, write_parquet
from tfidf_spark import InputError


def scores(output):
    return [(a, b, round(score, 6)) for a, b, _, score in pairs_in(output)]


@pytest.mark.local_cluster
def test_a_partitioned_corpus_gives_the_documented_tables(run, tmp_path):
    texts = dict(enumerate(made_up_texts(90)))
    for part in range(3):
        keys = list(texts)[part::3]
        write_parquet(tmp_path / f"in/part={part}/a.parquet", [texts[key] for key in keys], pa.array(keys, pa.int16()))
    output, manifest = run(tmp_path / "in", keep_column="part", keywords=2, explain=1, clusters=True, min_score=0.3)

    schemas = {
        table: [f"{field.name} {field.type}" for field in pq.read_table(output / table).schema]
        for table in manifest.tables
    }
    assert schemas == {
        "vocabulary": ["index int32", "term string", "df int64", "cf int64", "idf double"],
        "vectors": ["id int16", "indices list<element: int32>", "values list<element: double>", "part int32"],
        "pairs": [
            *["id int16", "neighbor_id int16", "rank int32", "score double"],
            "shared_terms list<element: struct<term: string, contribution: double>>",
            *["part int32", "neighbor_part int32"],
        ],
        "clusters": ["id int16", "cluster_id int16", "size int64"],
        "keywords": ["id int16", "rank int32", "term string", "weight double"],
    }
    terms, expected = brute.textbook_vectors(texts)
    vectors = vectors_in(output / "vectors")
    assert rows(output / "vocabulary", "index", "term") == list(enumerate(terms))
    assert vectors == {key: pytest.approx(row, abs=1e-12) for key, row in expected.items()}
    assert pairs_in(output) == brute.pairs(vectors, threshold=0.3)
    assert rows(output / "clusters") == brute.clusters(texts, brute.pairs(vectors, "all", threshold=0.3))

    stored = json.loads((output / "_manifest.json").read_text())
    assert (stored["format_version"], stored["counts"]["documents"], stored["counts"]["pairs"]) == (
        1,
        90,
        len(pairs_in(output)),
    )
    assert {"counts", "vocabulary", "vectors", "pairs", "total"} <= stored["seconds"].keys()
    assert (output / "_SUCCESS").exists()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in", output.name]


def test_ids_and_kept_columns_keep_their_types(run, tmp_path):
    days, price = [date(2024, 1, 1), date(2024, 1, 2)], Decimal("1.50")
    moment = datetime(2024, 1, 1, 5, tzinfo=UTC)
    columns = {"seen at": [moment, None], "price": [price, price], "tags": [{"all": [1]}, None]}
    source = write_parquet(tmp_path / "in.parquet", ["oak", "oak"], days, **columns)
    output, _ = run(source, keep_column=list(columns), weighting="counts")
    assert rows(output / "vectors", "id", *columns) == list(zip(days, *columns.values(), strict=True))
    assert rows(output / "pairs", "id", "neighbor_id", "neighbor_price") == [(*days, price), (*days[::-1], price)]


def test_a_run_with_no_pair_succeeds_and_says_why(run):
    output, manifest = run(["oak elm", "oak elm ash"])
    assert (pairs_in(output), manifest.counts["empty_documents"]) == ([], 1)
    assert "1 document has no weight left" in manifest.notes[0]
    assert "idf is 0" in manifest.notes[0]
    assert "no pair" in manifest.notes[1]


def test_null_texts_are_counted_even_alone_in_a_file(run, tmp_path):
    write_parquet(tmp_path / "in/a.parquet", [None], [1])
    write_parquet(tmp_path / "in/b.parquet", [None, "oak"], [2, 3])
    output, manifest = run(tmp_path / "in", weighting="sklearn")
    assert (vectors_in(output / "vectors"), pairs_in(output)) == ({1: {}, 2: {}, 3: {0: 1.0}}, [])
    assert manifest.notes[0] == "2 documents have a null text."


def test_a_corpus_with_no_weight_at_all(run):
    output, manifest = run(["oak"], clusters=True, min_score=0.5, report=True)
    assert (manifest.counts["pairs"], rows(output / "clusters")) == (0, [(1, 1, 1)])


def test_a_text_of_20_megabytes_among_short_ones(run):
    output, _ = run(["oak elm ash " * 1_700_000, "oak elm ash", *made_up_texts(49)], top_k=1)
    assert scores(output)[:2] == [(1, 2, 1), (2, 1, 1)]


def test_against_another_corpus_with_other_columns(run, tmp_path):
    other = tmp_path / "other.csv"
    other.write_text("key,name,old\n1,maple,no\n2,maple,yes\n")
    output, manifest = run(
        ["maple"],
        against=other,
        against_id_column="key",
        against_text_column="name",
        against_where="old = 'no'",
        weighting="sklearn",
    )
    assert (pairs_in(output), vectors_in(output / "against_vectors")) == ([(1, "1", 1, 1.0)], {"1": {0: 1.0}})
    assert manifest.model.documents == 2


@pytest.mark.local_cluster
def test_within_groups_idf_stays_global(run, tmp_path):
    source = write_parquet(tmp_path / "in.parquet", ["oak elm", "oak ash", "oak fir", "yew box"], shop=list("AABB"))
    output, _ = run(source, within="shop", weighting="sklearn")
    assert scores(output) == [(1, 2, 0.289475), (2, 1, 0.289475)]
    assert rows(output / "pairs", "shop", "neighbor_shop") == [("A", "A")] * 2


def test_a_cluster_is_a_chain_of_pairs(run):
    texts = ["oak elm ash", "elm ash fir", "ash fir yew"]
    output, _ = run(texts, min_score=0.5, clusters=True, unique_pairs=True, weighting="sklearn")
    assert scores(output) == [(1, 2, 0.544328), (2, 3, 0.544328)]
    assert rows(output / "clusters") == [(1, 1, 3), (2, 1, 3), (3, 1, 3)]


@pytest.mark.parametrize("options", [{"top_k": 0}, {"top_k": 1}, {"top_k": 2, "unique_pairs": True}])
def test_clusters_have_the_pairs_that_no_list_had_room_for(run, options):
    # Each trio fills its own lists, and only a weaker pair joins it to the next.
    trios = [text for text in ("a1 a2 a3", "a2 a3 a4", "a3 a4 a5") for _ in range(3)]
    output, _ = run([*trios, *made_up_texts(60)], weighting="counts", min_score=0.6, clusters=True, **options)
    vectors = vectors_in(output / "vectors")
    assert rows(output / "clusters") == brute.clusters(vectors, brute.pairs(vectors, "all", threshold=0.6))
    assert rows(output / "clusters")[8] == (9, 1, 9)


def test_against_a_corpus_whose_ids_only_spark_reads(run, tmp_path):
    texts = made_up_texts(40)
    other = write_parquet(tmp_path / "other.parquet", texts[10:], [Decimal(key) / 4 for key in range(30)])
    output, _ = run(texts[:10], against=other, top_k=2)
    others = vectors_in(output / "against_vectors")
    assert pairs_in(output) == brute.pairs(vectors_in(output / "vectors"), 2, others=others)


def test_a_null_id_names_its_file_and_leaves_nothing(run, tmp_path):
    source = write_parquet(tmp_path / "in.parquet", ["oak", "elm"], [1, None])
    with pytest.raises(InputError, match=r"in\.parquet has no id"):
        run(source)
    assert list(tmp_path.iterdir()) == [source]


def test_an_id_in_two_files_is_named(run, tmp_path):
    for name in "ab":
        write_parquet(tmp_path / f"in/{name}.parquet", ["oak"], [7])
    with pytest.raises(InputError, match="repeated: 7"):
        run(tmp_path / "in")


def test_what_spark_finds_wrong_with_a_later_file_is_an_input_error(run, tmp_path):
    write_parquet(tmp_path / "in/a.parquet", ["oak"], [1])
    write_parquet(tmp_path / "in/b.parquet", ["elm"], ["two"])
    with pytest.raises(InputError, match=r"b\.parquet.*one type in all files"):
        run(tmp_path / "in")
    (tmp_path / "in/b.parquet").write_text("cut off in the middle of a copy")
    with pytest.raises(InputError, match=r"Cannot read b\.parquet as parquet"):
        run(tmp_path / "in")


def test_an_output_may_not_overlap_what_the_run_reads(run, tmp_path):
    source = write_parquet(tmp_path / "in/a.parquet", ["oak"])
    (tmp_path / "link").symlink_to(tmp_path / "in")
    for output in (tmp_path / "in/out", tmp_path, tmp_path / "link"):
        with pytest.raises(InputError, match="overlaps"):
            run(source.parent, output, overwrite=True)


def test_input_and_output_on_a_hadoop_file_system_with_odd_names(run, tmp_path, on_lake):
    (source := tmp_path / "a [b] %20#?.csv").write_text("id,text\n1,oak elm\n2,oak ash\n3,fir\n")
    for overwrite in (False, True):
        run(on_lake(source), on_lake(tmp_path / "out [1] %20"), overwrite=overwrite, top_k=int(overwrite))
    assert [pair[:2] for pair in pairs_in(tmp_path / "out [1] %20")] == [("1", "2"), ("2", "1")]
    assert sorted(path.name for path in tmp_path.iterdir()) == [source.name, "out [1] %20"]


def test_words_by_ppmi_over_a_window(run):
    output, _ = run(["oak elm", "oak ash"], words=True, context=1, weighting="ppmi")
    assert rows(output / "vocabulary", "index", "term") == [(0, "oak"), (1, "ash"), (2, "elm")]
    assert vectors_in(output / "vectors") == {"oak": {1: 1, 2: 1}, "elm": {0: 1}, "ash": {0: 1}}
    assert scores(output) == [("ash", "elm", 1), ("elm", "ash", 1)]


def test_smoothing_raises_the_contexts_counts(run):
    output, _ = run(["oak elm", "oak ash"], words=True, context=1, weighting="ppmi", smoothing=0.75, top_k=0)
    assert 2 ** vectors_in(output / "vectors")["elm"][0] == pytest.approx((2**0.75 + 2) / 2**0.75)


def test_words_by_document_are_the_transposed_vectors(run):
    texts = ["all " + text for text in made_up_texts(30)]
    output, _ = run(texts, words=True, top_k=2, min_df=2)
    terms, by_document = brute.textbook_vectors(dict(enumerate(texts, 1)))
    places = {int(key): index for index, key in rows(output / "vocabulary", "index", "term")}
    expected = {
        term: {places[key]: row[index] for key, row in by_document.items() if index in row}
        for index, term in enumerate(terms)
    }
    vectors = vectors_in(output / "vectors")
    assert vectors == {term: pytest.approx(row) for term, row in expected.items() if len(row) != 1}
    assert pairs_in(output) == brute.pairs(vectors, 2)
