"""Corpora for tests, and outputs read back with no Spark."""

import json
import random
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

ROOT = Path(__file__).parent.parent
SAMPLE = ROOT / "examples" / "corpus"
REPORTED = ROOT / "tests" / "fixtures" / "reported"


def made_up_texts(count, seed=0, words=300, longest=25):
    """Texts with a few common words and many rare ones, some of them copies, near copies or empty."""
    chance, texts = random.Random(seed), []
    terms, weights = [f"w{number}" for number in range(words)], [1 / (rank + 1) for rank in range(words)]
    while len(texts) < count:
        text = " ".join(chance.choices(terms, weights, k=chance.randint(0, longest)))
        if texts and chance.random() < 0.25:
            text = chance.choice(texts) + chance.choice(["", " " + chance.choice(terms)])
        texts.append(text)
    return texts


def sample_texts():
    """The prose of the sample corpus."""
    lines = [line for path in sorted(SAMPLE.rglob("*.jsonl")) for line in path.read_text("utf-8").splitlines()]
    return [json.loads(line)["text"] for line in lines]


def write_parquet(path, texts, ids=None, **columns):
    """A corpus whose ids count from 1 unless they are given."""
    path.parent.mkdir(parents=True, exist_ok=True)
    ids = pa.array(range(1, len(texts) + 1), pa.int64()) if ids is None else ids
    pq.write_table(pa.table({"id": ids, "text": pa.array(texts, pa.string()), **columns}), path)
    return path


def rows(folder, *columns):
    """A table's rows, sorted."""
    table = pq.read_table(folder, columns=list(columns) or None)
    return sorted(zip(*table.to_pydict().values(), strict=True))


def vectors_in(found):
    """A dict from id to vector, of a folder or a DataFrame."""
    names = ("id", "indices", "values")
    listed = rows(found, *names) if isinstance(found, Path) else found.select(*names).collect()
    return {key: dict(zip(indices, values, strict=True)) for key, indices, values in listed}


def pairs_in(folder):
    return rows(folder / "pairs", "id", "neighbor_id", "rank", "score")


def snapshot(folder):
    """Every file below a folder, with its content."""
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
