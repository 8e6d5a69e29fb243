"""Every public name has a docstring whose example runs."""

import doctest
import inspect
from importlib import import_module

import pytest

import kernelgrad


def run_examples(owners, folder, monkeypatch):
    """Runs the examples in order. Each one goes on with the names of those before it."""
    monkeypatch.chdir(folder)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS)
    names = {"__name__": "__main__"}
    for number, owner in enumerate(owners):
        assert inspect.getdoc(owner), owner
        test = doctest.DocTestParser().get_doctest(owner.__doc__, names, f"example{number}", None, 0)
        assert test.examples or inspect.isclass(owner), owner
        runner.run(test, clear_globs=False)
        names = test.globs
    assert runner.tries and not runner.failures


def public(module):
    return [getattr(module, name) for name in module.__all__ if not inspect.ismodule(getattr(module, name))]


def test_the_audit(tmp_path, monkeypatch):
    package = import_module("kernelgrad.audit")
    assert set(public(kernelgrad)) <= set(public(package))
    run_examples(public(package), tmp_path, monkeypatch)


@pytest.mark.slow
def test_slang(tmp_path, monkeypatch):
    inspection = kernelgrad.slang.inspection
    owners = [*public(kernelgrad.slang), inspection, *public(inspection), inspection.Launch.launchRaw]
    run_examples(owners, tmp_path, monkeypatch)


@pytest.mark.slow
def test_tin(tmp_path, monkeypatch):
    pytest.importorskip("taichi")
    tin = kernelgrad.tin
    methods = [
        method for name, method in vars(tin.EmptyTin).items() if name[0] != "_" and name != "extra_repr"
    ]
    run_examples([tin.EmptyTin, *methods, tin.Tin, *public(tin.runtime)], tmp_path, monkeypatch)
