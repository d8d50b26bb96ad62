"""The library outlives its executors, with no setting."""

import psutil
import pytest

from tests import brute
from tests.conftest import SESSION
from tests.support import made_up_texts, vectors_in
from tfidf_spark import Tfidf, duplicate_clusters, similar_pairs

pytestmark = [pytest.mark.local_cluster, pytest.mark.skipif(SESSION != "cluster", reason="needs executor processes")]


def lose_an_executor():
    """These are this test's own descendants. The worker starts another in its place."""
    executors = [
        each
        for each in psutil.Process().children(recursive=True)
        if each.status() != psutil.STATUS_ZOMBIE and any("ExecutorBackend" in part for part in each.cmdline())
    ]
    min(executors, key=psutil.Process.create_time).kill()


def test_results_that_were_held_by_a_lost_executor_are_computed_again(docs):
    texts = made_up_texts(200)
    model = Tfidf(task_memory="256k").fit(frame := docs(*texts).repartition(4))
    lose_an_executor()
    vectors = model.transform(frame)
    pairs, clusters = similar_pairs(vectors, top_k=3, task_memory="256k"), duplicate_clusters(vectors, min_score=0.6)
    lose_an_executor()
    found, expected = vectors_in(vectors), brute.textbook_vectors(dict(enumerate(texts, 1)))[1]
    assert found == {key: pytest.approx(row, abs=1e-12) for key, row in expected.items()}
    assert sorted(pairs.collect()) == brute.pairs(found, 3)
    assert sorted(clusters.collect()) == brute.clusters(found, brute.pairs(found, "all", threshold=0.6))
