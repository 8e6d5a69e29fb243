"""The benchmarks still run, and still check their own results. No time is judged here."""

import subprocess
import sys
from importlib import import_module
from importlib.util import find_spec

import pytest
import torch

from benchmarks.__main__ import BENCHMARKS
from benchmarks.measuring import _median_of, compare, require_close
from course_lib.catalogue.finding import CHECKOUT


def command(*words):
    return subprocess.run(
        [sys.executable, "-m", "benchmarks", *words],
        cwd=CHECKOUT,
        capture_output=True,
        text=True,
        timeout=900,
    )


def test_every_benchmark_is_listed_and_imports():
    assert {*BENCHMARKS, "cells", "measuring"} == {
        path.stem for path in CHECKOUT.glob("benchmarks/[a-z]*.py")
    }
    assert all(callable(import_module(f"benchmarks.{name}").run) for name in BENCHMARKS)


def test_a_missed_target_is_shown(capsys):
    compare("Ours", 0.002, "Theirs", 0.003, target=1.8)
    assert capsys.readouterr().out == "| Ours | 2.0 ms | Theirs | 3.0 ms | 1.50× |  | 1.8×, **missed** |\n"


def test_the_spread_is_of_turns_taken_side_by_side(capsys):
    compare("Ours", _median_of([1, 1, 1, 2, 4]), "Theirs", _median_of([1, 2, 3, 8, 20]))
    assert "| 3.00× | 2.00 to 4.00 |" in capsys.readouterr().out


@pytest.mark.parametrize("got", [1.001, torch.nan])
def test_a_wrong_result_is_not_timed(got):
    with pytest.raises(SystemExit, match="differs from float64"):
        require_close("Ours", torch.tensor([got]), torch.ones(1).double())


@pytest.mark.integration
def test_bad_requests_name_their_cause():
    assert "no benchmark 'tim'" in command("tim").stderr
    assert torch.cuda.is_available() or "needs an NVIDIA GPU" in command("--device", "cuda").stderr


@pytest.mark.integration
@pytest.mark.skipif(
    not all(map(find_spec, ["stannum", "warp", "taichi"])), reason="needs the benchmark extra"
)
def test_the_short_benchmarks_give_a_verdict_on_each_target():
    child = command("--rough", "function", "tin")
    assert child.returncode == 0, child.stdout + child.stderr
    assert child.stdout.count("×, met") + child.stdout.count("×, **missed**") == 2 + 3
