"""`course_lib.slang` is `kernelgrad.slang` itself."""

from kernelgrad.slang import *  # noqa: F403 (for editors and type checkers)

from .aliases import install_alias

install_alias(__name__, "kernelgrad.slang", submodule="inspection")
