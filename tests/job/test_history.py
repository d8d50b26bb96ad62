"""Any history of added, replaced and removed documents leaves the rows that brute force gives."""

import math
from collections import Counter
from itertools import count

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from tests import brute
from tests.support import pairs_in, rows, vectors_in, write_parquet

IDS = st.integers(0, 24)
TEXTS = st.lists(st.sampled_from(["oak", "elm", "ash", "fir", "yew", "box", "fig", "bay"]), max_size=4).map(" ".join)
DOCUMENTS = st.tuples(TEXTS, st.sampled_from("ab"))
THRESHOLDS = {"cosine": 0.6, "jaccard": 0.4, "dice": 0.6, "manhattan": 0.4, "euclidean": 0.3}


@pytest.mark.slow
def test_increments_under_any_options_equal_brute_force(run, tmp_path):
    numbers = count()

    def saved(documents):
        texts, shops = ([each[place] for each in documents.values()] for place in (0, 1))
        return write_parquet(tmp_path / f"batch{next(numbers)}.parquet", texts, list(documents), shop=shops)

    class History(RuleBasedStateMachine):
        @initialize(
            documents=st.dictionaries(IDS, DOCUMENTS, min_size=10),
            measure=st.sampled_from(list(THRESHOLDS)),
            top_k=st.sampled_from([2, 1, 3, "all"]),
            has_clusters=st.booleans(),
            within=st.sampled_from([None, "shop"]),
            explain=st.integers(0, 1),
        )
        def fit(self, documents, measure, top_k, has_clusters, within, explain):
            self.documents = documents | {30: ("oak elm", "a"), 31: ("oak ash", "a")}
            self.fitted_on = len(self.documents)
            self.df = Counter(term for text, _ in self.documents.values() for term in set(text.split()))
            self.threshold = THRESHOLDS[measure] if has_clusters or top_k == "all" else None
            self.options = {"measure": measure, "top_k": top_k, "clusters": has_clusters, "within": within}
            limit = {"max_distance" if measure in brute.DISTANCES else "min_score": self.threshold}
            self.output, _ = run(saved(self.documents), explain=explain, **self.options, **limit)

        @rule(batch=st.dictionaries(IDS, DOCUMENTS, min_size=1, max_size=6), gone=st.sets(IDS), syncs=st.booleans())
        def change(self, batch, gone, syncs):
            self.documents = {key: each for key, each in self.documents.items() if key not in gone} | batch
            if syncs:
                self.output, _ = run(saved(self.documents), extend=self.output, sync=True)
            else:
                (listed := tmp_path / f"gone{next(numbers)}.txt").write_text("".join(f"{key}\n" for key in {*gone, 99}))
                self.output, _ = run(saved(batch), extend=self.output, remove=listed)

        def weights_of(self, text):
            idf = {term: math.log10(self.fitted_on / max(self.df[term], 1)) for term in text.split()}
            return {term: math.log10(n + 1) * idf[term] for term, n in Counter(text.split()).items() if idf[term]}

        @invariant()
        def equals_brute_force(self):
            vectors, terms = (
                vectors_in(self.output / "vectors"),
                dict(rows(self.output / "vocabulary", "index", "term")),
            )
            assert {key: {terms[index]: weight for index, weight in row.items()} for key, row in vectors.items()} == {
                key: pytest.approx(self.weights_of(text)) for key, (text, _) in self.documents.items()
            }
            groups = {key: shop for key, (_, shop) in self.documents.items()} if self.options["within"] else None
            search = {"measure": self.options["measure"], "threshold": self.threshold, "groups": groups}
            assert pairs_in(self.output) == brute.pairs(vectors, self.options["top_k"], **search)
            if self.options["clusters"]:
                assert rows(self.output / "clusters") == brute.clusters(vectors, brute.pairs(vectors, "all", **search))

    # Each step is a Spark job, so shrinking a failure would take an hour.
    run_state_machine_as_test(
        History, settings=settings(max_examples=8, stateful_step_count=4, phases=[Phase.generate])
    )
