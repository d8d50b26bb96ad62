"""The options that have no meaning together."""

from typing import Any

from tfidf_spark.kernels.measures import MEASURES
from tfidf_spark.settings.table import Options, flag

TEXT_AS_IT_IS = {
    "split": None, "strip_html": False, "spelling": "exact", "punctuation": "split", "token_pattern": None,
    "strip_accents": False,
}  # fmt: skip


def conflicts(given: Options) -> list[tuple[Any, str]]:
    """For each rule, whether these options break it, and what to say if so."""
    is_distance, has_threshold = given.is_distance, given.threshold is not None
    threshold = "--max-distance" if is_distance else "--min-score"
    describes_other = given.against_where or given.against_id_column or given.against_text_column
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
        (given.top_k == "all" and not has_threshold, f"--top-k all needs a threshold. Add {threshold}."),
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
    ]
