"""`course_lib.tin` is `kernelgrad.tin` itself."""

from kernelgrad.tin import *  # noqa: F403 (for editors and type checkers)

from .aliases import install_alias

install_alias(__name__, "kernelgrad.tin", submodule="runtime")
