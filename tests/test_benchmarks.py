"""The programs under benchmarks/ run, and the docs' figures are the ones that they measured. No time is judged."""

import os
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import report
from manual import ROOT
from suite.results import Results, Timing
from suite.tables import case_tables, summary_table
from suite.worker import check


def timing(case="vision/a", **milliseconds):
    return Timing(case, 2, "float32", milliseconds)


def test_the_docs_show_the_kept_results():
    for page, text in report.pages(Results.read(report.KEPT)).items():
        assert page.read_text() == text, "run `scripts/benchmark report`"


def test_each_program_measures_and_their_results_join(tmp_path):
    results = Results.of_this_machine()
    for program, *arguments in [
        ("speed", "control/scalar_loop", "--engines=unjit,torch"),
        ("startup", "control/scalar_loop", "--engines=unjit"),
        ("silero", "--engines=unjit,torch"),
    ]:
        file = tmp_path / f"{program}.json"
        command = [sys.executable, ROOT / f"benchmarks/{program}.py", *arguments, "--rounds=1", f"--json={file}"]
        subprocess.run(command, env=os.environ | {"UNJIT_BENCHMARK_CACHE": str(tmp_path)}, check=True)
        results.update(Results.read(file))
    page = report.pages(results)[ROOT / "docs/performance.md"]
    assert "| `control/scalar_loop` |" in page and "| `first/silero_vad` |" in page
    assert "| `control/scalar_loop` on unjit |" in page


@pytest.mark.parametrize(
    "got", [[np.array([1.0, 2.01]), 3], [np.array([1.0, np.nan]), 3], [np.array([1.0, 2.0]), 4], []]
)
def test_a_wrong_result_is_not_timed(got):
    want = [np.array([1.0, 2.0]), 3]
    engine = SimpleNamespace(load=lambda: None, tolerance=lambda: 1e-3, case={"want": want}, call=lambda: want)
    check(engine)
    engine.call = lambda: got
    with pytest.raises(ValueError):
        check(engine)


@pytest.mark.parametrize(
    ("torch", "verdict"),
    [
        ([20, 21, 19], "faster"),
        ([20, 21, 9], "level"),
        ([10.5] * 3, "level"),
        ([5, 6, 11], "level"),
        ([8] * 3, "slower"),
    ],
)
def test_a_difference_within_the_noise_is_not_claimed(torch, verdict):
    assert timing(unjit=[10, 10, 10], torch=torch).verdict() == verdict


def test_a_figure_names_the_peers_that_ran():
    first = timing("vision/a", unjit=[1], torch=[8], onnxruntime=[2], **{"torch-opt": [4]})
    results = Results("a CPU", "AVX2", {}, [first, timing("vision/b", unjit=[2], torch=[1], onnxruntime=[])])
    assert "(2) | 1.4 | 2.0 (on 1) | not tried | 1.0 (0.50 to 2.00) | 1 / 0 / 1 |" in summary_table(results)
    assert "| `vision/b` | 2.00 | 1.00 | – |  | 0.50 |  | **slower than torch** |" in case_tables(results)


def test_later_results_replace_earlier_ones_from_the_same_machine():
    results = Results("a CPU", "AVX2", {}, [timing("a", unjit=[1]), timing("b", unjit=[1])])
    results.update(Results("a CPU", "AVX2", {}, [timing("a", unjit=[2])]))
    assert [each.milliseconds["unjit"] for each in results.timings] == [[2], [1]]
    with pytest.raises(ValueError, match="cannot join"):
        results.update(Results("a CPU", "AVX-512", {}))
