"""The local disk and Hadoop's file systems behave alike."""

import os
import struct

import pyarrow.parquet as pq
import pytest

from tests.support import write_parquet
from tfidf_spark.storage import LocalStorage, load_paths, locate


@pytest.fixture(params=["local", "hadoop"])
def place(request, tmp_path, on_lake):
    """A storage, and the temporary folder's path on it."""
    if request.param == "local":
        return locate(tmp_path)
    return locate(on_lake(tmp_path), request.getfixturevalue("spark"))


def test_an_open_file_can_be_read_by_arrow(place, tmp_path):
    storage, folder = place
    write_parquet(tmp_path / "a.parquet", ["oak", "elm"])
    with storage.open(f"{folder}/a.parquet") as file:
        assert pq.read_table(file)["text"].to_pylist() == ["oak", "elm"]
    assert storage.read(f"{folder}/a.parquet") == (tmp_path / "a.parquet").read_bytes()


def test_errors_are_those_of_the_operating_system(place):
    storage, folder = place
    with pytest.raises(FileNotFoundError):
        storage.read(f"{folder}/missing")
    storage.write(f"{folder}/file")
    with pytest.raises(OSError, match="file"):
        storage.write(f"{folder}/file/below")


@pytest.mark.parametrize("mode", [0o700, 0o750, 0o1777])
def test_a_folder_takes_the_mode_and_group_of_its_model(place, tmp_path, mode):
    storage, folder = place
    group = 1 if os.getuid() == 0 else os.getgroups()[-1]
    (tmp_path / "model").mkdir()
    os.chown(tmp_path / "model", -1, group)
    (tmp_path / "model").chmod(mode)
    storage.make_folder_like(f"{folder}/new", f"{folder}/model")
    made = (tmp_path / "new").stat()
    assert (made.st_mode & 0o777, made.st_gid) == (mode & 0o777, group)


def test_a_group_that_cannot_be_given_opens_the_folder_to_no_other(tmp_path, monkeypatch):
    (tmp_path / "model").mkdir(0o750)
    if os.getuid():
        pytest.skip("Only root can give the model a foreign group.")
    os.chown(tmp_path / "model", -1, 1)
    monkeypatch.setattr(os, "chown", lambda *_: None)
    LocalStorage().make_folder_like(f"{tmp_path}/new", f"{tmp_path}/model")
    assert (tmp_path / "new").stat().st_mode & 0o777 == 0o700


@pytest.mark.skipif(not hasattr(os, "setxattr"), reason="ACLs are set as on Linux.")
def test_a_folder_takes_the_acls_of_its_model_and_not_of_its_parent(tmp_path):
    def acl_with_reader(user):
        entries = [(1, 7, -1), (2, 5, user), (4, 0, -1), (16, 5, -1), (32, 0, -1)]
        return struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)

    def acls(name):
        return {key: os.getxattr(tmp_path / name, key) for key in os.listxattr(tmp_path / name) if "acl" in key}

    for name in ("plain", "shared"):
        (tmp_path / name).mkdir(0o750)
    for kind in ("access", "default"):
        os.setxattr(tmp_path / "shared", f"system.posix_acl_{kind}", acl_with_reader(1001))
    os.setxattr(tmp_path, "system.posix_acl_default", acl_with_reader(1002))
    for name, count in (("plain", 0), ("shared", 2)):
        LocalStorage().make_folder_like(f"{tmp_path}/like {name}", f"{tmp_path}/{name}")
        assert (acls(f"like {name}"), len(acls(name))) == (acls(name), count)


@pytest.mark.parametrize(
    ("pattern", "matched"),
    [
        ("*.csv", ["a.csv"]),
        ("**/*.csv", ["a.csv", "t=10:00/b.csv", "t=10:00/x/c.csv"]),
        ("t=*/{b,c}.csv", ["t=10:00/b.csv"]),
        ("[^a]*", ["t=10:00"]),
    ],
)
def test_globs(place, tmp_path, pattern, matched):
    storage, folder = place
    (tmp_path / "t=10:00/x").mkdir(parents=True)
    for name in ("a.csv", "t=10:00/b.csv", "t=10:00/x/c.csv"):
        (tmp_path / name).touch()
    assert [entry.path for entry in storage.matches(f"{folder}/{pattern}")] == [f"{folder}/{name}" for name in matched]


@pytest.mark.parametrize("root", ["viewfs://lake/", "viewfs://lake"])
def test_the_root_of_a_file_system(spark, root):
    storage, path = locate(root, spark)
    assert [entry.path for entry in storage.children(path)] == ["viewfs://lake/data"]


def test_spark_reads_each_path_once_whatever_brackets_and_colons_it_has(spark, tmp_path):
    names = ["a.parquet", "b[1].parquet", "c{*}.parquet", "d:1.parquet", "e[1]:2.parquet", "o[1]:2/f.parquet"]
    paths = [f"file:{write_parquet(tmp_path / name, [name])}" for name in names]
    assert sorted(row[0] for row in load_paths(spark.read.format("parquet"), paths, "text").collect()) == names
    assert load_paths(spark.read.format("parquet"), [f"file:{tmp_path}/o[1]:2"]).collect() == [(1, names[-1])]
