# Each target sets up what it needs, inside this folder.
PYTHON ?= python3
VENV ?= .venv
SPARK ?= pyspark
DATA ?= ../shared/data
BIN := $(abspath $(VENV))/bin
# Activates the environment, and the project's own Java if it has one.
WITH := PATH="$(BIN):$$PATH" scripts/with-java
CONDA_seaweedfs := seaweedfs>=4.18,<5
CONDA_postgresql := postgresql

.PHONY: run test test-slow test-spark-3.5 test-oldest test-local-cluster test-connect cluster-test scale-test lake-test lake-test-quick lint package bench quality clean
.DELETE_ON_ERROR:

run: $(VENV)/.installed
	$(WITH) tfidf-spark run examples/corpus out/sample --overwrite --stop-words english --keep-column title --explain 3 --report
	$(BIN)/tfidf-spark show out/sample harbour-dredging --top-k 3

test: $(VENV)/.installed-dev
	$(WITH) pytest -q -n 2 --dist loadfile $(TESTS)

test-slow:
	$(MAKE) test TESTS='-m slow'

test-spark-3.5:
	$(MAKE) test VENV=.venv-3.5 SPARK='pyspark==3.5.*' TESTS='tests/stages tests/reading tests/job'

# Each library is held to the oldest version that pyproject.toml allows.
test-oldest:
	mkdir -p build
	sed -n '/^dependencies/,/^]/s/^ *"\([a-z0-9]*\)>=\([0-9.]*\).*/\1==\2/p' pyproject.toml > build/oldest.txt
	PIP_CONSTRAINT=$(abspath build/oldest.txt) $(MAKE) test VENV=.venv-oldest

# Two executors need the cores to themselves, so these tests run in one process.
test-local-cluster:
	TFIDF_TEST_SESSION=cluster $(MAKE) test TESTS='-n 0 -m local_cluster'

# A local Connect server has one fixed port.
test-connect:
	TFIDF_TEST_SESSION=connect $(MAKE) test TESTS='-n 0 tests/stages tests/job/test_live_session.py'

cluster-test: $(VENV)/.installed-dev package
	$(WITH) pytest -q -m cluster $(TESTS)

scale-test: $(VENV)/.installed-dev package
	$(WITH) pytest -q -s -m scale $(TESTS)

# The lake tests need mvn and micromamba. They run on the Spark versions for which Iceberg and Delta have jars.
lake-test: package .lake/jars/hadoop.fetched .lake/airflow.fetched
	$(MAKE) lake-on-3.5
	$(MAKE) lake-on-4.1

lake-test-quick:
	$(MAKE) lake-on-3.5 TESTS='-k "s3 or iceberg"'

lake-on-3.5 lake-on-4.1: lake-on-%: .lake/jars/spark-%.fetched .lake/seaweedfs.fetched .lake/postgresql.fetched
	$(MAKE) test VENV=.venv-$* SPARK='pyspark==$*.*' TESTS='-n 0 -m lake tests/lake $(TESTS)'

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

package: dist/environment.tar.gz

# make bench CORPUS=path [OPTIONS='--analyzer char --min-score 0.8']
bench: $(VENV)/.installed-peers
	$(WITH) scripts/compile-kernels $(BIN)/python
	$(WITH) python -m benchmarks.$(or $(SUITE),whole) $(or $(CORPUS),$(DATA)/gcide.parquet) $(OPTIONS)

quality: $(VENV)/.installed-peers
	$(WITH) python -m benchmarks.quality $(DATA)

clean:
	rm -rf .venv .venv-* .java .lake build dist out

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q -e . '$(SPARK)'
	touch $@

$(VENV)/.installed-dev: $(VENV)/.installed
	$(BIN)/pip install -q -e '.[dev]' '$(SPARK)'
	touch $@

.lake/jars/%.fetched: tests/lake/pom.xml
	rm -rf .lake/jars/$*
	scripts/with-java mvn -B -q -f $< -P $* -Dmaven.repo.local="$(CURDIR)/.lake/maven" -DexcludeTransitive \
		-DoutputDirectory="$(CURDIR)/.lake/jars/$*" org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies
	touch $@

.lake/seaweedfs.fetched .lake/postgresql.fetched: .lake/%.fetched:
	rm -rf .lake/$*
	micromamba create -q -y -r "$(CURDIR)/.lake/mamba" -p "$(CURDIR)/.lake/$*" --override-channels -c conda-forge '$(CONDA_$*)'
	touch $@

.lake/airflow.fetched:
	$(PYTHON) -m venv .lake/airflow
	.lake/airflow/bin/pip install -q --no-compile 'apache-airflow-core>=3,<4' apache-airflow-providers-apache-spark
	touch $@

$(VENV)/.installed-peers: $(VENV)/.installed-dev
	$(BIN)/pip install -q -e '.[peers]' '$(SPARK)'
	touch $@

# PySpark is left out: a cluster brings its own. The Python itself is a link to $(PYTHON)'s.
dist/environment.tar.gz: pyproject.toml $(shell find tfidf_spark -name '*.py' -o -name '*.j2' -o -name '*.toml') | $(VENV)/.installed-dev
	rm -rf build/environment $@
	$(PYTHON) -m venv build/environment
	build/environment/bin/pip install -q .
	env -u NUMBA_CACHE_DIR scripts/with-java scripts/compile-kernels "$(CURDIR)/build/environment/bin/python"
	build/environment/bin/pip uninstall -q -y pyspark py4j pip
	mkdir -p dist
	$(BIN)/venv-pack -q -p build/environment -o $@ --compress-level 1
	chmod a+r $@
