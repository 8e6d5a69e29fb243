# shellcheck shell=bash
# .ci/run --python VERSION [PYTEST FLAGS]: every test, on another Python.
set -euo pipefail
source .ci/common.sh

version=${1:?name a version, such as 3.13}
install_system_packages
course_environment "python-$version" "$version" "$every_extra"
"$prefix/bin/python" -m pytest --numprocesses=auto --maxprocesses=4 --dist=loadgroup "${@:2}"
