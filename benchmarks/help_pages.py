"""A corpus of real text in any language: the distinct paragraphs of a folder of HTML, such as LibreOffice's help.

python -m benchmarks.help_pages FOLDER OUT.parquet
"""

import sys
from pathlib import Path

import pyarrow as pa

from benchmarks.corpora import saved
from tfidf_spark.kernels.text.markup import visible_text


def main() -> None:
    pages = (visible_text(path.read_text("utf-8")) for path in sorted(Path(sys.argv[1]).rglob("*.html")))
    texts = list(dict.fromkeys(line for page in pages for line in page.splitlines() if line.strip()))
    saved(pa.table({"id": list(map(str, range(len(texts)))), "text": texts}), Path(sys.argv[2]))
    print(f"{len(texts):,} paragraphs")


if __name__ == "__main__":
    main()
