"""Kernels after an upgrade, where they cannot be cached, and on CPUs without this one's vector instructions."""

import os
import platform
import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT

AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+bmi2,+popcnt"}


@pytest.mark.parametrize("cpu", [AVX2, {"NUMBA_CPU_NAME": "generic"}], ids=["avx2", "generic"])
def test_the_search_is_right_when_compiled_for_a_lesser_cpu(cpu):
    if cpu is AVX2 and platform.machine() != "x86_64":
        pytest.skip("needs an x86 CPU")
    chosen = "(text_like or far_longer) and (cosine or manhattan) or (both_sides and cosine)"
    command = [sys.executable, "-m", "pytest", "-q", "tests/kernels/test_search.py", "-k", chosen]
    done = subprocess.run(command, cwd=ROOT, env=os.environ | cpu, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_a_cached_kernel_is_compiled_again_when_only_a_file_that_it_calls_into_changes(tmp_path):
    kernels = tmp_path / "tfidf_spark/kernels"
    shutil.copytree(ROOT / "tfidf_spark", kernels.parent, ignore=shutil.ignore_patterns("__pycache__"))
    imports = "from tfidf_spark.kernels.jit import kernel, step\n"
    (kernels / "caller.py").write_text(f"{imports}from .text.callee import inner\n@kernel\ndef f(): return inner()")
    call = "from tfidf_spark.kernels.caller import f; print(f(), 'loaded' if f.stats.cache_hits else 'compiled')"

    def with_callee_that_returns(number):
        (kernels / "text/callee.py").write_text(f"{imports}@step\ndef inner(): return {number}")
        return subprocess.check_output([sys.executable, "-B", "-c", call], cwd=tmp_path, text=True).strip()

    assert list(map(with_callee_that_returns, [1, 1, 2])) == ["1 compiled", "1 loaded", "2 compiled"]


def test_a_kernel_with_nowhere_to_be_cached_still_runs():
    from tfidf_spark.kernels.jit import kernel

    fileless = {}
    exec("def twice(x): return 2 * x", fileless)
    assert kernel(fileless["twice"])(21) == 42
