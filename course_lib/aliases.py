"""Lets a package of the toolkit be imported under a name in `course_lib` too."""

import sys
from importlib import import_module


def install_alias(alias: str, package: str, submodule: str) -> None:
    """Make `alias` the very same module as `package`, and likewise for its one public submodule."""
    sys.modules[f"{alias}.{submodule}"] = import_module(f"{package}.{submodule}")
    sys.modules[alias] = sys.modules[package]
    sys.meta_path.insert(0, _NoOtherSubmodules(alias, package))


class _NoOtherSubmodules:
    """Without this, Python would load a second copy of any other submodule, and put it in the first one's place."""

    def __init__(self, alias: str, package: str) -> None:
        self._alias, self._package = alias, package

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name.startswith(f"{self._alias}."):
            raise ModuleNotFoundError(f"No module named {name!r}. The code is in {self._package}.", name=name)
