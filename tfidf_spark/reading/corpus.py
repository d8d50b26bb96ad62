"""Any source as documents, with an account of all that was left out."""

from collections import Counter
from dataclasses import dataclass, field, replace

from pyspark.errors import AnalysisException, ParseException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from tfidf_spark.columns import missing_column
from tfidf_spark.dataflow.blocks import in_order_of_id
from tfidf_spark.dataflow.frames import column
from tfidf_spark.errors import InputError, listed
from tfidf_spark.reading.columnar import read_columnar
from tfidf_spark.reading.file_names import COLUMNAR
from tfidf_spark.reading.parsing import READERS
from tfidf_spark.reading.sources import Source, find_source
from tfidf_spark.reading.spark_formats import on_every_core, read_with_spark
from tfidf_spark.reading.text_formats import PLACE, Parsed, parse_source, with_dotted_names_quoted
from tfidf_spark.settings import OPTIONS, Settings
from tfidf_spark.stages.documents import select_documents


@dataclass
class Corpus:
    """Documents (id, text, kept), and what the summary should say about reading them."""

    documents: DataFrame
    rows: DataFrame  # These are the columns that were read, under their own names.
    rejected: DataFrame | None = None
    dropped: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)
    has_generated_ids: bool = False


def read_corpus(spark: SparkSession, source: Source, settings: Settings, reading: Settings | None = None) -> Corpus:
    """Read a source with these settings. `reading` may name more columns, which only the rows then have."""
    if source.format in READERS:
        corpus = _from_text_format(parse_source(spark, source, reading or settings), source, settings)
    elif source.format in COLUMNAR:
        frame, names = read_columnar(spark, source, reading or settings)
        rows = _filtered(frame, settings.where, names)
        corpus = Corpus(on_every_core(select_documents(rows, settings, column(PLACE)), source), rows)
    else:
        corpus = corpus_of(read_with_spark(spark, source, settings), settings)
    if source.passed_over:
        corpus.dropped["files passed over"] = len(source.passed_over)
        corpus.notes.append(
            f"Passed over, as hidden, uncommitted or not {source.format}: {listed(source.passed_over, 5)}."
        )
    return corpus


def corpus_of(frame: DataFrame, settings: Settings) -> Corpus:
    """The documents among a DataFrame's rows."""
    rows = _filtered(frame, settings.where)
    return Corpus(in_order_of_id(select_documents(rows, settings)), rows)


def _from_text_format(parsed: Parsed, source: Source, settings: Settings) -> Corpus:
    frame, findings, notes = parsed.frame, parsed.findings, []
    if not parsed.has_id:
        if settings.extend or settings.id_column != OPTIONS["id_column"].default:
            raise missing_column(settings.id_column, "--id-column", findings.names)
        frame = frame.withColumn(settings.id_column, column(PLACE))
        notes.append("The input has no column 'id', so each document's id is FILE:RECORD.")
    if source.format == "lines" and not settings.format:
        notes.append("Each line was read as a document; --format text reads the file as one.")
    rejected = parsed.rejected if findings.dropped["malformed records"] else None
    if rejected is not None and not findings.records:
        raise InputError(f"Every record is malformed; the first is {': '.join(rejected.take(1)[0])}. Check --format.")
    frame = _filtered(frame, settings.where and with_dotted_names_quoted(settings.where, frame.columns), findings.names)
    return Corpus(
        select_documents(frame, settings, column(PLACE)), frame, rejected, findings.dropped, notes, not parsed.has_id
    )


def _filtered(frame: DataFrame, condition: str | None, names: list[str] | None = None) -> DataFrame:
    try:
        return frame.where(condition) if condition else frame
    except (AnalysisException, ParseException) as error:
        cause = str(error).strip().splitlines()[0].split(" Did you mean")[0].split(" SQLSTATE")[0]
        raise InputError(
            f"The condition {condition!r} is wrong: {cause} The columns are {listed(names or frame.columns)}."
        ) from None


def read_ids(spark: SparkSession, location: str, settings: Settings) -> DataFrame:
    """The ids to remove, as text: one a line of a text file, or the id column of any other input."""
    plain = Settings(encoding=settings.encoding, extend=settings.extend)
    source = find_source(spark, location, plain, default_format="text")
    if source.format in ("text", "lines"):
        frame = parse_source(spark, replace(source, format="lines"), plain).frame
        return frame.select(F.trim("text").alias("id"))
    by_id = replace(plain, id_column=settings.id_column, text_column=(settings.id_column,))
    return read_corpus(spark, source, by_id).documents.select(F.col("id").cast("string"))
