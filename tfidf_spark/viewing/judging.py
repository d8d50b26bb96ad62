"""A run's pairs beside the true ones. Memory follows the true pairs alone: the run's tables pass by in batches.

Scores are signed here, so that more is always better.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pandas.util import hash_array  # type: ignore[import-untyped]

from tfidf_spark.kernels.measures import MEASURES
from tfidf_spark.viewing.gold import ENDS, as_ids
from tfidf_spark.viewing.output import Output

Array = NDArray[Any]

EXAMPLES = 10
_BATCH_ROWS, _PART_ROWS = 1 << 17, 1 << 20
_SPILLED = np.dtype([("low", np.uint64), ("high", np.uint64), ("score", np.float64)])


def is_ordered(output: Output) -> bool:
    """Whether a pair's ends are in two corpora."""
    return "against_vectors" in output.manifest.tables


def corpora_of(output: Output) -> tuple[str, str]:
    """The tables that have the documents of `id`, and of `neighbor_id`."""
    return "vectors", "against_vectors" if is_ordered(output) else "vectors"


def sign_of(output: Output) -> float:
    return MEASURES[output.manifest.settings["measure"]].sign


def _batches(output: Output, table: str, columns: list[str], sought: int = 0) -> Iterator[pa.RecordBatch]:
    """Arrow hashes the sought ids anew for each batch, so a batch has at least as many rows."""
    for file in output.files(table):
        yield from file.iter_batches(max(_BATCH_ROWS, sought), columns=columns)


def _places(values: pa.Array, ids: pa.Array) -> Array:
    """Each value's place among the ids, or -1."""
    return np.asarray(pc.index_in(values, ids).fill_null(-1), np.int64)


def known_ids(output: Output, table: str, values: list[pa.Array]) -> pa.Array:
    """Those of the values that are ids in a table, in order."""
    kind = output.schema(table).field("id").type
    wanted = pa.concat_arrays([as_ids(each, kind) for each in values]).drop_null().unique()
    found = [each["id"].filter(pc.is_in(each["id"], wanted)) for each in _batches(output, table, ["id"], len(wanted))]
    return pa.concat_arrays([wanted[:0], *found]).sort()


class TruePairs:
    """The distinct gold pairs whose ends are both in the run. Each is one number, its key."""

    def __init__(self, output: Output, ends: list[pa.Array]) -> None:
        self._is_ordered = is_ordered(output)
        if self._is_ordered:
            self.ids = [known_ids(output, table, [end]) for table, end in zip(corpora_of(output), ends, strict=True)]
        else:
            self.ids = [known_ids(output, "vectors", ends)] * 2
        first, second = (_places(as_ids(end, ids.type), ids) for end, ids in zip(ends, self.ids, strict=True))
        is_unknown = (first < 0) | (second < 0)
        is_own = ~is_unknown & (first == second) & (not self._is_ordered)
        keys = self._keys(first, second)[~is_unknown & ~is_own]
        self.keys = np.unique(keys)
        samples = [*ends[0].filter(first < 0).unique()[:3], *ends[1].filter(second < 0).unique()[:3]]
        self.unknown_ids = list(dict.fromkeys(each.as_py() if each.is_valid else "" for each in samples))
        self.left_out = {
            "unknown": int(is_unknown.sum()),
            "with_itself": int(is_own.sum()),
            "repeated": len(keys) - len(self.keys),
        }

    def _keys(self, first: Array, second: Array) -> Array:
        """These are -1 where an end is."""
        if not self._is_ordered:
            first, second = np.minimum(first, second), np.maximum(first, second)
        return np.where((first < 0) | (second < 0), -1, first * len(self.ids[1]) + second)

    def places_of(self, pairs: pa.RecordBatch) -> Array:
        """Which true pair each row is, or -1."""
        keys = self._keys(*(_places(pairs[end], ids) for end, ids in zip(ENDS, self.ids, strict=True)))
        places = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        return np.where(self.keys[places] == keys, places, -1)

    def ends_of(self, place: int) -> tuple[Any, Any]:
        first, second = divmod(int(self.keys[place]), len(self.ids[1]))
        return self.ids[0][first].as_py(), self.ids[1][second].as_py()


@dataclass(frozen=True)
class Found:
    """How a run lists each true pair, from the better side if it does so from both."""

    scores: Array  # This is -inf for a pair that is not listed.
    ranks: Array  # And this is inf.
    best_false: dict[tuple[Any, Any], float]
    last_rank: int
    greatest_score: float  # This one is not signed.


def find(output: Output, truth: TruePairs) -> Found:
    """Look for the true pairs among a run's."""
    scores, ranks = np.full(len(truth.keys), -np.inf), np.full(len(truth.keys), np.inf)
    sign, last_rank, greatest = sign_of(output), 0, 0.0
    best_first = [("score", "descending" if sign > 0 else "ascending"), *((end, "ascending") for end in ENDS)]
    columns = [*ENDS, "rank", "score"]
    false = output.schema("pairs").empty_table().select(columns)
    for batch in _batches(output, "pairs", columns, max(map(len, truth.ids))):
        places, rank, score = truth.places_of(batch), np.asarray(batch["rank"]), np.asarray(batch["score"])
        is_true = places >= 0
        np.maximum.at(scores, places[is_true], sign * score[is_true])
        np.minimum.at(ranks, places[is_true], rank[is_true])
        last_rank, greatest = max(last_rank, int(rank.max())), max(greatest, float(score.max()))
        false = pa.concat_tables([false, pa.table(batch.filter(~is_true))])
        if len(false):  # Each may be listed from both sides.
            false = false.take(pc.select_k_unstable(false, 2 * EXAMPLES, best_first))
    best_false: dict[tuple[Any, Any], float] = {}
    for row in false.to_pylist():
        ends = row["id"], row["neighbor_id"]
        best_false.setdefault(ends if is_ordered(output) else (min(ends), max(ends)), sign * row["score"])
    return Found(scores, ranks, best_false, last_rank, greatest)


def count_listed(output: Output, thresholds: Array) -> tuple[Array, Array]:
    """For each of these ascending thresholds: how many distinct pairs reach it, and the best score that does not."""
    counts, highest = np.zeros(len(thresholds) + 1, np.int64), np.full(len(thresholds) + 1, -np.inf)
    for scores in _distinct_scores(output):
        reached = np.searchsorted(thresholds, scores, "right")
        np.add.at(counts, reached, 1)
        np.maximum.at(highest, reached, scores)
    return np.cumsum(counts[::-1])[::-1][1:], np.maximum.accumulate(highest)[:-1]


def _distinct_scores(output: Output) -> Iterator[Array]:
    """A score for each pair. The two sides of one may lie in any files, so they meet in a part on the disk."""
    sign = sign_of(output)
    if is_ordered(output) or output.manifest.settings["unique_pairs"]:
        yield from (sign * np.asarray(batch["score"]) for batch in _batches(output, "pairs", ["score"]))
        return
    parts = sum(file.metadata.num_rows for file in output.files("pairs")) // _PART_ROWS + 1
    with TemporaryDirectory(prefix="tfidf-spark-") as folder:
        for batch in _batches(output, "pairs", [*ENDS, "score"]):
            first, second = (_hashed(batch[end]) for end in ENDS)
            rows = np.empty(len(batch), _SPILLED)
            rows["low"], rows["high"] = np.minimum(first, second), np.maximum(first, second)
            rows["score"] = sign * np.asarray(batch["score"])
            part_of = (first ^ second) % parts
            order = np.argsort(part_of)
            present, starts = np.unique(part_of[order], return_index=True)
            for part, own in zip(present, np.split(rows[order], starts[1:]), strict=True):
                with Path(folder, str(part)).open("ab") as file:
                    file.write(own.tobytes())
        for path in Path(folder).iterdir():
            rows = np.fromfile(path, _SPILLED)
            table = pa.table({name: rows[name] for name in ("low", "high", "score")})
            yield np.asarray(
                table.group_by(["low", "high"], use_threads=False).aggregate([("score", "max")])["score_max"]
            )


def _hashed(ids: pa.Array) -> Array:
    """64 bits for each id. Two pairs are taken for one only if they share an end and their other ends collide."""
    encoded = ids.dictionary_encode()
    hashes: Array = hash_array(encoded.dictionary.to_numpy(zero_copy_only=False), categorize=False)
    return hashes[np.asarray(encoded.indices)]  # type: ignore[no-any-return]
