# shellcheck shell=bash
# .ci/run --python VERSION [PYTEST FLAGS]: every test, on another Python.
set -euo pipefail
source .ci/common.sh

version=${1:?name a version, such as 3.13}
install_system_packages
course_environment "python-$version" "$version" "$every_extra"
printed=$("$prefix/bin/python" -c 'from course_tools.workspace.bootstrap import pytest_flags; print(*pytest_flags(["--all"]))')
read -ra flags <<<"$printed"
"$prefix/bin/python" -m pytest "${flags[@]}" "${@:2}"
