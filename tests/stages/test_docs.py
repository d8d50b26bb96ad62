"""The examples in the docs run as they stand."""

import re

import pytest

from tests.support import ROOT


def test_the_python_examples(spark, tmp_path):
    code = "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text("utf-8"), re.DOTALL))
    names = {"spark": spark}
    exec(code.replace('"trees"', repr(str(tmp_path / "trees"))), names)
    assert sorted(row[:3] for row in names["result"].pairs.collect()) == [(1, 2, 1), (2, 1, 1)]
    assert [model.size for model in names["models"]] == [6, 2]
    assert sorted(names["clusters"].collect()) == [(1, 1, 2), (2, 1, 2), (3, 3, 1)]
    assert [pair["neighbor_id"] for pair in names["matches"].collect()] == [1]
    assert names["features"].first()["features"].norm(2) == pytest.approx(1)
