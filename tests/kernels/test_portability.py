"""Kernels where they cannot be cached, and on CPUs without this one's vector instructions."""

import os
import platform
import subprocess
import sys

import pytest

from tests.support import ROOT

AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+bmi2,+popcnt"}


@pytest.mark.parametrize("cpu", [AVX2, {"NUMBA_CPU_NAME": "generic"}], ids=["avx2", "generic"])
def test_the_search_is_right_when_compiled_for_a_lesser_cpu(cpu):
    if cpu is AVX2 and platform.machine() != "x86_64":
        pytest.skip("needs an x86 CPU")
    chosen = "(text_like or far_longer) and (cosine or manhattan)"
    command = [sys.executable, "-m", "pytest", "-q", "tests/kernels/test_search.py", "-k", chosen]
    done = subprocess.run(command, cwd=ROOT, env=os.environ | cpu, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_a_kernel_with_nowhere_to_be_cached_still_runs():
    from tfidf_spark.kernels.jit import kernel

    fileless = {}
    exec("def twice(x): return 2 * x", fileless)
    assert kernel(fileless["twice"])(21) == 42
