"""The command line: options, errors, and the two ways to start it."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests import brute
from tests.support import ROOT, SAMPLE, pairs_in, vectors_in
from tfidf_spark.cli import COMMAND_OPTIONS, build_parser, given_options, main, read_config
from tfidf_spark.output.manifest import settings_to_store
from tfidf_spark.settings import OPTIONS, Settings, flag, with_recipe


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--top-k -1", "--top-k must be a whole number of at least 0 or all, not '-1'"),
        ("--top-k all", "Add --min-score"),
        ("--max-df 1.0", "ambiguous"),
        ("--min-score nan", "a number of at least 0"),
        ("--min-score 80", "from 0 to 1 for cosine"),
        ("--measure euclidean --min-score 0.5", "Use --max-distance"),
        ("--weighting tfidf", "must be one of textbook, sublinear"),
        ("--weighting ppmi", "is for `tfidf-spark words`"),
        ("--ngram-range 1 99", "from 1 to 10"),
        ("--token-pattern (a", "regular expression"),
        ("--encoding rot13", "an encoding that Python knows"),
        ("--k1 2", "belong to BM25"),
        ("--against x --clusters --min-score 1", "does not combine"),
        ("--token-pattern . --spelling fold", "Drop --spelling fold"),
        ("--pretokenized --split line --strip-html", "Drop --split and --strip-html"),
        ("--pretokenized --punctuation drop", "Drop --punctuation"),
        ("--field-weights 1 2", "has 2 weights, but --text-column names 1 ('text'). Give one for each"),
        ("--field-weights 1 --against x --against-text-column a --against-text-column b", "-text-column names 2"),
        ("--field-weights 0", "must be a number from 1e-06"),
        ("--field-weights 1 --split line", "keeps several apart"),
        ("--field-weights 1 --norm l1", "Drop --norm l1"),
        ("--field-weights 1 --against x --measure bm25", "which --field-weights would undo"),
        ("--one-to-one", "Add --against OTHER"),
        ("--one-to-one --against x --top-k 0", "asks for none"),
        ("--against-keep-column price", "Add --against OTHER"),
        ("--against x --against-keep-column a --keep-column neighbor_A", "two columns 'neighbor_A'"),
        ("--pairs x --top-k 0", "asks for none"),
        ("--pairs x --within a --before b", "Drop --within and --before"),
        ("--pairs x --clusters --min-score 0.5 --top-k 3", "Drop --top-k"),
        ("--measure bm25", "Name the documents with --against"),
        ("--measure bm25 --against x --weighting textbook", "Drop --weighting and --tf"),
        ("--measure containment --min-score 0.5 --clusters", "differently from each side"),
        ("--recipe poems", "must be one of prose, names, products"),
        ("--topk 3", "unrecognized arguments"),
        ("--config missing.toml", "Cannot read missing.toml"),
    ],
)
def test_a_bad_option_exits_2_with_one_line(capsys, options, message):
    assert main(["run", "in", "out", *options.split()]) == 2
    printed = capsys.readouterr()
    assert (printed.out, printed.err.count("\n")) == ("", 1)
    assert message in printed.err


def test_flags_win_over_a_config_file_and_an_unknown_key_is_an_error(tmp_path, capsys):
    (config := tmp_path / "job.toml").write_bytes(
        b'\xef\xbb\xbftop-k = 3\r\nmin_df = "5%"\r\n[conf]\r\nspark.a = true\r\nspark.b = 1\r\n'
    )
    call = ["run", "in", "out", "--config", str(config), "--top-k", "7", "--conf", "spark.b=x=y"]
    expected = Settings(top_k=7, min_df="5%", conf={"spark.a": "true", "spark.b": "x=y"})
    assert Settings(**given_options(build_parser().parse_args(call))) == expected
    config.write_text("topk = 3")
    assert main(call) == 2
    assert "Did you mean 'top_k'?" in capsys.readouterr().err


@pytest.mark.parametrize("path", sorted((ROOT / "conf").glob("*.toml")), ids=lambda path: path.name)
def test_the_example_configs_are_valid(path):
    options = read_config(str(path), COMMAND_OPTIONS["run"])
    assert Settings.from_options(options, OPTIONS) != Settings(**options)


def settings_of(*flags):
    given = given_options(build_parser().parse_args(["run", "in", "out", *map(str, flags)]))
    once = with_recipe(given, OPTIONS)
    assert with_recipe(once, OPTIONS) == once
    return Settings(**once)


def test_a_config_file_and_flags_win_over_a_recipe(tmp_path):
    (config := tmp_path / "job.toml").write_text('recipe = "names"\nmin-score = 0.6\nstop-words = ["ltd", "inc"]')
    found = settings_of("--config", config, "--no-clusters")
    assert (found.analyzer, found.min_score, found.clusters, found.stop_words) == ("char", 0.6, False, ("inc", "ltd"))


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("names --against x", {"clusters": False, "min_score": 0.8}),
        ("names --measure euclidean", {"clusters": False, "min_score": None}),
        ("names --measure euclidean --max-distance 1", {"clusters": True}),
        ("names --top-k all", {"top_k": "all", "clusters": True}),
        ("names --model x", {"analyzer": "word", "min_score": 0.8}),
        ("names --extend x", {"analyzer": "word", "min_score": None}),
        ("names --pretokenized", {"analyzer": "char", "punctuation": "split"}),
        ("prose --top-k 0", {"explain": 0, "stem": "english"}),
        ("names --pairs x", {"top_k": "all", "min_score": None, "clusters": False}),
        ("products --weighting bm25", {"tf": None, "analyzer": "char"}),
        ("products --analyzer word", {"tf": "sublinear", "ngrams": (1, 1)}),
        ("products --against x", {"top_k": 1}),
        ("products --against x --one-to-one", {"top_k": 10}),
        ("products --against x --measure bm25", {"weighting": "bm25", "tf": None}),
    ],
)
def test_a_recipe_gives_way_where_a_flag_leaves_it_no_meaning(flags, expected):
    found = settings_of("--recipe", *flags.split())
    assert {name: getattr(found, name) for name in expected} == expected


@pytest.mark.parametrize(
    ("options", "spelling"), [({}, "fold"), ({"token_pattern": "."}, "exact"), ({"pretokenized": True}, "exact")]
)
def test_the_manifest_names_the_spelling_even_where_it_was_not_given(options, spelling):
    assert settings_to_store(Settings(**options))["spelling"] == Settings(**options).in_effect("spelling") == spelling


def test_every_option_is_in_the_help_and_in_the_docs(capsys):
    for command in COMMAND_OPTIONS:
        with pytest.raises(SystemExit):
            main([command, "--help"])
    for text in (capsys.readouterr().out, (ROOT / "docs/options.md").read_text("utf-8")):
        assert set(map(flag, OPTIONS)) <= set(re.findall("--[a-z0-9-]+", text))


def test_the_manifest_holds_no_credential():
    settings = Settings(
        read_option=["password=hunter2"],
        conf=["spark.hadoop.fs.s3a.secret.key=hunter2"],
        against="s3a://key:hunter2/x@bucket/path",
        model="wasbs://box@account/path?sig=hunter2",
    )
    stored = json.dumps(settings_to_store(settings))
    assert "hunter2" not in stored
    assert "bucket/path" in stored


def start(*command):
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("PYSPARK_", "SPARK_"))}
    environment["SPARK_LOCAL_IP"] = "127.0.0.1"
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{environment['PATH']}"
    return subprocess.run(list(map(str, command)), env=environment, capture_output=True, text=True, cwd=ROOT)


def test_the_command_and_spark_submit_give_the_same_rows_quietly(tmp_path):
    own = start("tfidf-spark", "run", SAMPLE, tmp_path / "own")
    submit = ["spark-submit", "--properties-file", "conf/spark-local.conf", "jobs/run_tfidf.py"]
    submitted = start(*submit, SAMPLE, tmp_path / "submitted")
    assert (own.returncode, submitted.returncode) == (0, 0), own.stderr + submitted.stderr
    assert re.match(r"documents +20\nempty documents +0\nterms +\d+\npairs +\d+\nseconds +[\d.]+\noutput ", own.stdout)
    assert all(re.match(r"[\d-]+ [\d:]+ [a-z]", line) for line in own.stderr.splitlines())
    assert "INFO" not in submitted.stderr
    assert (
        pairs_in(tmp_path / "own")
        == pairs_in(tmp_path / "submitted")
        == brute.pairs(vectors_in(tmp_path / "own/vectors"))
    )

    missing = start(sys.executable, "-m", "tfidf_spark", "run", tmp_path / "none", tmp_path / "out")
    assert (missing.returncode, missing.stdout) == (2, "")
    assert missing.stderr.splitlines()[-1].endswith("none does not exist. Check the path.")
