"""A run in progress, and the steps that all commands share."""

from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pyspark.sql import SparkSession

from tfidf_spark.job.progress import Progress
from tfidf_spark.kernels.text.analyzer import Analyzer
from tfidf_spark.output.tables import StoredRun, TableWriter
from tfidf_spark.reading.corpus import Corpus, read_corpus
from tfidf_spark.reading.sources import Source
from tfidf_spark.settings import Settings
from tfidf_spark.stages.counts import Counts, count_terms
from tfidf_spark.stages.documents import require_distinct_ids
from tfidf_spark.stages.frames import union_of
from tfidf_spark.stages.vocabulary import no_documents


@dataclass
class Job:
    """One run in progress."""

    spark: SparkSession
    settings: Settings
    analyzer: Analyzer
    previous: StoredRun | None
    sources: list[Source]  # INPUT, and then OTHER.
    tables: TableWriter
    progress: Progress
    scratch: Path | None  # A folder for intermediate results, if every task can reach it by itself.
    corpora: list[Corpus] = field(default_factory=list)
    counts: dict[str, Any] = field(default_factory=dict)
    dropped: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)

    @contextmanager
    def checking_ids(self, corpora: list[Counts]) -> Iterator[None]:
        """Look for repeated ids beside a stage that leaves cores idle."""
        with ThreadPoolExecutor(1) as pool:
            checks = [pool.submit(require_distinct_ids, counts.rows) for counts in corpora]
            yield
            for check in checks:
                check.result()

    def read_and_count(self) -> list[Counts]:
        """The term counts of INPUT, and of OTHER if there is one."""
        found = []
        for source, settings in zip(self.sources, (self.settings, self.settings.for_other()), strict=False):
            with self.progress.stage("read", "reading documents"):
                corpus = read_corpus(self.spark, source, settings)
            with self.progress.stage("counts", "counting terms"):
                counts = count_terms(corpus.documents, self.analyzer, settings.task_memory)
                if counts.null_texts:
                    corpus.check_null_texts()
            if not counts.documents and not settings.extend:
                raise no_documents(settings)
            self.corpora.append(corpus)
            self.dropped += corpus.dropped
            self.notes += corpus.notes
            found.append(counts)
        if rejected := [corpus.rejected for corpus in self.corpora if corpus.rejected is not None]:
            self.tables.write("rejected", union_of(rejected).coalesce(1))
        return found
