"""The options that have no meaning together."""

from typing import Any

from tfidf_spark.errors import listed
from tfidf_spark.kernels.measures import MEASURES
from tfidf_spark.settings.table import OPTIONS, Options, flag

TEXT_AS_IT_IS = {
    "split": None, "strip_html": False, "spelling": "exact", "punctuation": "split", "token_pattern": None,
    "strip_accents": False,
}  # fmt: skip


def conflicts(given: Options) -> list[tuple[Any, str]]:
    """For each rule, whether these options break it, and what to say if so."""
    is_distance, has_threshold = given.is_distance, given.threshold is not None
    threshold = "--max-distance" if is_distance else "--min-score"
    describes_other = any(getattr(given, name) for name in OPTIONS if name.startswith("against_"))
    alters_ppmi = given.tf or given.idf
    alters_text = [flag(name) for name, value in TEXT_AS_IT_IS.items() if getattr(given, name) != value]
    return [
        (
            given.pretokenized and alters_text,
            f"--pretokenized takes terms as they are. Drop {' and '.join(alters_text)}.",
        ),
        (given.token_pattern and given.spelling == "fold", "--token-pattern spells exactly. Drop --spelling fold."),
        (not given.text_column, "--text-column needs at least one column."),
        (is_distance and given.min_score is not None, f"{given.measure} is a distance. Use --max-distance."),
        (not is_distance and given.max_distance is not None, f"{given.measure} is a similarity. Use --min-score."),
        (
            (given.min_score or 0) > (highest := MEASURES[given.measure].highest),
            f"--min-score must be a number from 0 to {highest:g} for {given.measure}, not {given.min_score}.",
        ),
        (
            given.top_k == "all" and not (has_threshold or given.pairs),
            f"--top-k all needs a threshold. Add {threshold}.",
        ),
        (given.clusters and not has_threshold, f"--clusters needs a threshold. Add {threshold}."),
        (given.top_k == 0 and given.explain, "--explain needs pairs, and --top-k 0 asks for none."),
        (
            (given.clusters or given.unique_pairs) and not MEASURES[given.measure].is_symmetric,
            f"{given.measure} scores a pair differently from each side. Drop --clusters and --unique-pairs.",
        ),
        (given.against and given.clusters, "--against does not combine with --clusters. Drop one."),
        (given.against and given.unique_pairs, "--against does not combine with --unique-pairs. Drop one."),
        (describes_other and not given.against, "The --against-… options describe OTHER. Add --against OTHER."),
        (given.model and given.extend, "--extend uses its run's model already. Drop --model."),
        (given.remove and not given.extend, "--remove takes documents out of a run. Add --extend PREVIOUS."),
        (given.sync and not given.extend, "--sync compares INPUT with a run. Add --extend PREVIOUS."),
        (given.sync and given.remove, "--sync removes whatever INPUT lacks. Drop --remove."),
        (given.weighting == "ppmi" and alters_ppmi, "--weighting ppmi has no tf or idf to alter."),
        (given.weighting != "ppmi" and given.smoothing is not None, "--smoothing needs --weighting ppmi."),
        (
            given.formulas.tf != "bm25" and (given.k1, given.b) != (None, None),
            "--k1 and --b belong to BM25. Add --weighting bm25 or --tf bm25.",
        ),
        (
            given.context != "document" and (given.analyzer, given.ngrams) != ("word", (1, 1)),
            "--context N counts single words. Drop --analyzer char and --ngram-range.",
        ),
        *_of_fields(given),
        *_of_matching(given),
    ]


def _of_fields(given: Options) -> list[tuple[Any, str]]:
    if not given.field_weights:
        return []
    weights = len(given.field_weights)
    remedy = "Name as many columns." if given.model or given.extend else "Give one for each, in their order."
    columns = {"--text-column": given.text_column, "--against-text-column": given.against_text_column}
    return [
        *(
            (
                names and len(names) != weights,
                f"--field-weights has {weights} {'weight' if weights == 1 else 'weights'}, but {option} names "
                f"{len(names)} ({listed(names)}). {remedy}",
            )
            for option, names in columns.items()
        ),
        (given.split, "--split cuts one text into documents, and --field-weights keeps several apart. Drop one."),
        (given.norm == "l1", "--field-weights scales each field to a Euclidean length of 1. Drop --norm l1."),
        (
            given.formulas.tf == "bm25",
            "BM25 allows for a document's length in its own way, which --field-weights would undo. Drop one.",
        ),
    ]


def _of_matching(given: Options) -> list[tuple[Any, str]]:
    filters = [flag(name) for name in ("within", "across", "before") if getattr(given, name)]
    others = {f"neighbor_{name.strip().casefold()}" for name in given.against_keep_column}
    clashes = [name for name in given.carried if name.strip().casefold() in others]
    return [
        (given.one_to_one and not given.against, "--one-to-one matches two corpora. Add --against OTHER."),
        (given.top_k == 0 and given.one_to_one, "--one-to-one chooses among pairs, and --top-k 0 asks for none."),
        (given.top_k == 0 and given.pairs, "--pairs lists pairs to score, and --top-k 0 asks for none. Drop one."),
        (given.pairs and given.recall < 1, "--pairs scores every pair that it lists. Drop --recall."),
        (given.pairs and filters, f"--pairs says itself which documents pair. Drop {' and '.join(filters)}."),
        (given.pairs and given.extend, "--extend keeps each document's nearest up to date. For --pairs, use --model."),
        (
            given.pairs and given.clusters and given.top_k != "all",
            "--clusters connects all of --pairs that reach the threshold. Drop --top-k.",
        ),
        (clashes, f"The pairs would have two columns {listed(clashes)}, one of them from OTHER. Rename one."),
        (
            given.has_bm25_queries and not given.against,
            "--measure bm25 takes INPUT as queries. Name the documents with --against OTHER.",
        ),
        (
            given.has_bm25_queries and given.formulas.tf != "bm25",
            "--measure bm25 needs BM25's weights. "
            + ("Name a --model fitted with --weighting bm25." if given.model else "Drop --weighting and --tf."),
        ),
    ]
