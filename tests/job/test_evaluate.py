"""`evaluate`, mostly on outputs that are written here with no Spark."""

import json
import subprocess
import sys
import uuid
from datetime import UTC, date, datetime
from decimal import Decimal
from itertools import product
from unittest.mock import patch

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import ROOT, made_up_texts, pairs_in
from tfidf_spark import InputError
from tfidf_spark.cli import main
from tfidf_spark.output.manifest import Manifest, ModelFacts
from tfidf_spark.viewing import judging
from tfidf_spark.viewing.evaluation import evaluate


def write_output(folder, ids, pairs, others=None, kind="documents", **options):
    """An output whose pairs are (id, neighbor_id, rank, score), in two files. Each document keeps a `name`."""
    corpora = {"vectors": pa.array(ids)} | ({} if others is None else {"against_vectors": pa.array(others)})
    tables = {
        name: pa.table({"id": each, "name": [f"<{key}>" for key in each.to_pylist()]}) for name, each in corpora.items()
    }
    if pairs is not None:
        types = [pa.array(ids).type, pa.array(others or ids).type, pa.int32(), pa.float64()]
        columns = [pa.array([pair[at] for pair in pairs], each) for at, each in enumerate(types)]
        tables["pairs"] = pa.table(columns, ["id", "neighbor_id", "rank", "score"])
    for name, table in tables.items():
        (folder / name).mkdir(parents=True)
        pq.write_table(table[:2], folder / name / "0.parquet")
        pq.write_table(table[2:], folder / name / "1.parquet")
    (folder / "_manifest.json").write_bytes(Manifest(kind, options, ModelFacts(1, 1, 1, []), list(tables)).to_json())
    (folder / "_SUCCESS").touch()
    return folder


def write_gold(folder, content):
    """A CSV file of these bytes, text or pairs."""
    if isinstance(content, list):
        content = "id,neighbor_id\n" + "".join(f"{a},{b}\n" for a, b in content)
    (folder / "gold.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / "gold.csv"


def brute_quality(pairs, gold, key, keeps=lambda score: True):
    kept, true = {key((a, b)) for a, b, _, score in pairs if keeps(score)}, set(map(key, gold))
    hits = len(kept & true)
    return len(kept), hits, hits / max(1, len(kept)), hits / len(true), 2 * hits / (len(kept) + len(true))


ENDS = st.sampled_from([(a, b) for a, b in product(range(5), repeat=2) if a != b])
SCORES = st.sampled_from([0.0, 0.05, 0.3, 0.1 + 0.2, 0.5, 1.0]) | st.floats(1e-9, 1)


@settings(max_examples=60)
@given(
    listed=st.dictionaries(ENDS, st.tuples(st.integers(1, 4), SCORES)),
    gold=st.lists(ENDS, min_size=1),
    is_ordered=st.booleans(),
    measure=st.sampled_from(["cosine", "manhattan"]),
    as_id=st.sampled_from([int, "d{}".format]),
)
def test_every_figure_is_that_of_the_definition(tmp_path_factory, listed, gold, is_ordered, measure, as_id):
    folder, ids, key = tmp_path_factory.mktemp("case"), list(map(as_id, range(5))), tuple if is_ordered else frozenset
    sign, scale = (1, 1) if measure == "cosine" else (-1, 37)
    pairs = [(ids[a], ids[b], rank, scale * score) for (a, b), (rank, score) in listed.items()]
    gold = [(ids[a], ids[b]) for a, b in gold]
    output = write_output(folder / "out", ids, pairs, ids if is_ordered else None, measure=measure)
    with patch.multiple(judging, _BATCH_ROWS=3, _PART_ROWS=4):
        found = evaluate(output, write_gold(folder, gold))

    def at(threshold):
        return brute_quality(pairs, gold, key, lambda score: sign * score >= sign * threshold)

    assert (found.listed_pairs, found.found_pairs) == brute_quality(pairs, gold, key)[:2]
    assert found.recall_at_k == {
        k: brute_quality([pair for pair in pairs if pair[2] <= k], gold, key)[3]
        for k in range(1, max((pair[2] for pair in pairs), default=0) + 1)
    }
    for each in filter(None, [found.best, *found.thresholds]):
        assert (each.pairs, each.true_pairs, each.precision, each.recall, each.f1) == at(each.threshold)
    assert (found.best.f1 if found.best else 0) == max((at(pair[3])[4] for pair in pairs), default=0)
    kept = {key(pair[:2]) for pair in pairs if not found.best or sign * pair[3] >= sign * found.best.threshold}
    true = set(map(key, gold))
    for examples, expected in ((found.false_pairs, kept - true), (found.missed_pairs, true - kept)):
        shown = {key((each["id"], each["neighbor_id"])) for each in examples}
        assert shown <= expected
        assert len(shown) == len(examples) == min(10, len(expected))
        assert all(each["neighbor_name"] == f"<{each['neighbor_id']}>" for each in examples)


@pytest.mark.parametrize(("measure", "option"), [("cosine", "min_score"), ("euclidean", "max_distance")])
def test_a_run_at_the_best_threshold_has_the_best_f1(run, tmp_path, measure, option):
    output, _ = run(texts := made_up_texts(60), measure=measure, top_k=3)
    gold = [(a, b) for a, b, rank, _ in pairs_in(output) if rank == 1 and a % 3]
    best = evaluate(output, write_gold(tmp_path, gold)).best
    again, _ = run(texts, measure=measure, top_k=3, **{option: str(best.threshold)})
    assert 0 < best.f1 == brute_quality(pairs_in(again), gold, frozenset)[4] < 1


def test_the_best_threshold_is_short_but_within_the_runs_own(tmp_path):
    gold, pairs = write_gold(tmp_path, [(1, 2)]), [(1, 2, 1, 0.87654321), (1, 3, 2, 0.8712)]
    assert evaluate(write_output(tmp_path / "a", [1, 2, 3], pairs), gold).best.threshold == 0.876
    found = evaluate(write_output(tmp_path / "b", [1, 2, 3], pairs[:1], min_score=0.8764), gold)
    assert (found.best.threshold, found.thresholds) == (0.8765, [])


@pytest.mark.parametrize(
    ("ids", "row"),
    [
        (["007", "NA", "7"], "007,NA"),
        ([7, 2**60 + 1, 2**60], f"007 ,{2**60 + 1}.0"),
        ([1.5, 2.0, 3.0], "1.50,2"),
        ([Decimal("1.50"), Decimal("2.00"), Decimal("3.00")], "1.5,2"),
        ([date(2024, 1, day) for day in (1, 2, 3)], "2024-01-01,2024-01-02"),
        ([datetime(2024, 1, 1, hour, tzinfo=UTC) for hour in (1, 2, 3)], "2024-01-01 01:00:00,2024-01-01T03:00:00+01"),
        ([b"a", b"b", b"\xff"], "a,b"),
    ],
)
def test_text_names_an_id_of_any_type(tmp_path, ids, row):
    output = write_output(tmp_path / "out", ids, [(ids[0], ids[1], 1, 0.9), (ids[2], ids[1], 1, 0.95)])
    found = evaluate(output, write_gold(tmp_path, f"id,neighbor_id\n{row}\nno,{10**30}\n"))
    assert (found.best.threshold, found.best.precision, found.gold_rows_left_out["unknown"]) == (0.9, 0.5, 1)


def test_parquet_of_other_types_in_a_folder(tmp_path):
    output = write_output(
        tmp_path / "out", ["12345678901234", "8"], [("8", str(key := uuid.UUID(int=5)), 1, 0.5)], [str(key)]
    )
    (tmp_path / "gold").mkdir()
    (tmp_path / "gold/_SUCCESS").touch()
    table = pa.table({"Neighbor_ID": pa.array([key.bytes] * 3, pa.uuid()), "ID": [8.0, 12345678901234.0, None]})
    pq.write_table(table, tmp_path / "gold/part-0")
    found = evaluate(output, tmp_path / "gold")
    assert (found.gold_pairs, found.best.recall) == (2, 0.5)


@pytest.fixture
def matched(tmp_path):
    return write_output(tmp_path / "out", ["a", "é"], [("a", 1, 1, 0.9), ("a", 2, 2, 0.5), ("é", 2, 1, 0.7)], [1, 2])


@pytest.mark.parametrize(
    "content",
    [
        "\ufeffTrue pairs\r\n\r\nNeighbor_ID;note; ID\r\n1;x;a\r\n;;\r\n2;;é\r\n",
        '"id_a"\t"id_b"\n"a"\t1\né\t2',
        "match,id\n1,a\n2,é\n",
        "neighbor_id,query\n1,a\n2,é\n",
    ],
)
def test_gold_as_people_save_it(matched, tmp_path, content):
    found = evaluate(matched, write_gold(tmp_path, content))
    assert (found.gold_pairs, found.best.threshold, found.best.f1, len(found.notes)) == (2, 0.7, 1, 1)


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ([(1, "a")], "look swapped"),
        ([("x", 9)], "such as 'x', '9', and the run has 'a', 'é', 1, 2"),
        ("a,1\né,2\n", "starts with a pair"),
        ("left,right,label\na,1,1\n", "has the columns 'left', 'right', 'label'"),
        ("left,neighbor_id,label\na,1,1\n", "has the columns 'left', 'neighbor_id', 'label'"),
        ("id,neighbor_id\na,1\né,2,3\n", "line 3: 3 cells"),
        ("id,neighbor_id\né,2\n".encode("cp1252"), "--encoding"),
        ("id,neighbor_id\na,1\n".encode("utf-16-le"), "--encoding"),
        ("id,neighbor_id\n", "has no pair"),
        ("", "has no pair"),
        (b"PAR1 cut short", "Cannot read"),
    ],
)
def test_gold_that_cannot_be_used(matched, tmp_path, content, complaint):
    with pytest.raises(InputError, match=complaint):
        evaluate(matched, write_gold(tmp_path, content))


def test_rows_that_are_left_out_are_counted(tmp_path):
    output = write_output(tmp_path / "out", ["007", "8"], [("007", "8", 1, 0.5)])
    found = evaluate(output, write_gold(tmp_path, [("007", 8), (8, "007"), (8, 8), (7, 8), ("", 8)]))
    assert (found.best.f1, found.gold_rows_left_out) == (1, {"unknown": 2, "with_itself": 1, "repeated": 1})
    assert found.notes[0].startswith("2 of GOLD's 5 rows are left out: an id is empty or not in the run, such as '7'")


def test_swapped_columns_are_noticed_where_both_corpora_have_the_ids(tmp_path):
    output = write_output(tmp_path / "out", [1, 2, 3], [(1, 2, 1, 0.5), (2, 3, 1, 0.5)], [1, 2, 3])
    found = evaluate(output, write_gold(tmp_path, [(2, 1), (3, 2)]))
    assert found.best is None
    assert "look swapped: the other way, 2 are found" in found.notes[0]


@pytest.mark.parametrize(("kind", "complaint"), [("documents", "--top-k"), ("dedupe", "`dedupe`"), ("model", "model")])
def test_an_output_with_no_pairs_is_refused(tmp_path, kind, complaint):
    with pytest.raises(InputError, match=complaint):
        evaluate(write_output(tmp_path / "out", [1, 2], None, kind=kind), write_gold(tmp_path, [(1, 2)]))


def test_the_command(matched, tmp_path, capsys):
    gold = write_gold(tmp_path, "id,neighbor_id\né,2\n".encode("utf-16"))
    call = ["evaluate", str(matched), str(gold), "--encoding", "utf-16"]
    assert main(call) == 0
    printed = " ".join(capsys.readouterr().out.split())
    assert "best threshold --min-score 0.7 precision 0.5000 recall 1.0000 F1 0.6667" in printed
    assert "a 1 0.9000 <a> <1>" in printed
    assert main([*call, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["recall_at_k"] == {"1": 1, "2": 1}
    assert main(["evaluate", str(matched), str(tmp_path / "absent.csv")]) == 2


def test_an_output_of_format_1_is_evaluated_with_no_spark(tmp_path):
    call = [
        "evaluate",
        str(ROOT / "tests/fixtures/format_1"),
        str(write_gold(tmp_path, [("black-tea", "tea-brewing")])),
    ]
    code = f"import sys; from tfidf_spark.cli import main; sys.exit(main({call}) + ('pyspark' in sys.modules))"
    assert "in both 1 " in " ".join(subprocess.check_output([sys.executable, "-c", code], text=True).split())
