"""Large corpora and vocabularies, with a 1 GB driver and 2 GB executors."""

import json
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from tests.support import write_parquet

pytestmark = pytest.mark.scale
WORDS_PER_TEXT, TEXTS_PER_FILE = 100, 100_000


def write_corpus(folder, files):
    """Files of 70 MB of text each, in words of six letters, some far more common than others."""
    chance, words = np.random.default_rng(0), pa.array([f"w{number:05}" for number in range(100_000)])
    for file in range(files):
        chosen = words.take((100_000 ** chance.random(WORDS_PER_TEXT * TEXTS_PER_FILE)).astype(int))
        texts = pc.binary_join(pa.ListArray.from_arrays(np.arange(TEXTS_PER_FILE + 1) * WORDS_PER_TEXT, chosen), " ")
        write_parquet(folder / f"{file}.parquet", texts, np.arange(TEXTS_PER_FILE) + file * TEXTS_PER_FILE)
    return folder


def vectors_only(cluster, corpus, *options):
    """The run's manifest, and the most megabytes that the driver's heap held after a collection."""
    output, log = corpus.with_suffix(".out"), corpus.with_suffix(".gc")
    java = f"-XX:+UseSerialGC -Xmn32m -Xlog:gc:file={log}"
    cluster.run(corpus, output, "--top-k", 0, *options, spark=["--driver-java-options", java])
    manifest, held = (
        json.loads((output / "_manifest.json").read_text()),
        max(map(int, re.findall(r"M->(\d+)M", log.read_text()))),
    )
    print(f"\n{manifest['counts']}\n{manifest['seconds']}\ndriver's heap: {held} MB")
    return manifest, held


def test_two_gigabytes_need_no_more_of_the_driver_than_a_tenth_of_that(cluster, tmp_path):
    _, for_small = vectors_only(cluster, write_corpus(tmp_path / "small", 3))
    manifest, for_large = vectors_only(cluster, write_corpus(tmp_path / "large", 30))
    assert manifest["counts"]["documents"] == 3_000_000
    assert for_large < 1.25 * for_small


def test_a_vocabulary_of_over_twenty_million_ngrams(cluster, tmp_path):
    manifest, _ = vectors_only(cluster, write_corpus(tmp_path / "in", 2), "--ngram-range", 2, 3)
    vocabulary = pq.read_table(tmp_path / "in.out/vocabulary", columns=["index", "df"]).sort_by("index")
    assert manifest["counts"]["terms"] > 20_000_000
    assert np.array_equal(vocabulary["index"], np.arange(manifest["counts"]["terms"]))
    assert (np.diff(vocabulary["df"]) <= 0).all()
    assert manifest["counts"]["weights"] == pc.sum(vocabulary["df"]).as_py()
