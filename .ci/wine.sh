# shellcheck shell=bash
# .ci/run --wine [PYTHON ARGUMENTS]: Windows' own Python and wheels under Wine, on x86-64 Debian.
set -euo pipefail
source .ci/common.sh

apt_install wine wine64
conda_environment wine-tools python=3.12 uv
tools=$prefix
conda_environment windows --platform win-64 python=3.12 vc14_runtime
# Unlike pip, uv reads markers for the other platform. It calls that x86_64, not AMD64, so the frameworks are named.
install=("$tools/bin/uv" pip install --quiet --python "$tools/bin/python" --constraint constraints.txt)
"${install[@]}" ziglang
"${install[@]}" --python-platform x86_64-pc-windows-msvc --target "$prefix/Lib/site-packages" \
  --requirement pyproject.toml --extra test warp-lang taichi slangtorch
rm -f "$prefix/DLLs/_wmi.pyd" # It hangs under Wine, and Python does without.

# Wine's own C runtime lacks functions that the wheels call. Mixed with Microsoft's, its C++ runtime crashes on any
# error in a backward pass. OpenMP cannot read its list of cores.
export WINEPREFIX=$environments/wine WINEDEBUG=-all
export WINEDLLOVERRIDES='ucrtbase,vcruntime140,vcruntime140_1,msvcp140=n,b;mscoree,mshtml,winedbg.exe='
export KMP_AFFINITY=disabled LC_ALL=C.UTF-8
trap 'wineserver --kill || true' EXIT
[ -d "$WINEPREFIX" ] || wine winecfg -v win10

export LINUX_ZIG=$tools/lib/python3.12/site-packages/ziglang/zig
[ -f "$prefix/bcryptprimitives.dll" ] ||
  "$LINUX_ZIG" cc -target x86_64-windows-gnu -O2 -shared .ci/wine/bcryptprimitives.c -o "$prefix/bcryptprimitives.dll"
export PYTHONPATH="Z:$PWD;Z:$PWD/toolkit;Z:$PWD/.ci/wine" WINEPATH="Z:$prefix;Z:$prefix/Library/bin"
# The traps of a learner's laptop: conda's CXX, and a name with a space and an accent.
export CXX=cl.exe COURSE_CACHE_DIR='C:\Zoë Family\cache'

python() {
  # Python cannot start on some of the handles that Wine makes from Linux's, but it can on pipes.
  true | wine "$prefix/python.exe" "$@" 2>&1 | cat
}

if [ $# != 0 ]; then
  python "$@"
  exit
fi
python -m course_tools.cli doctor
python -m pytest -m "not integration" solutions/{00,03,04,08,09}_*.ipynb
python -m pytest tests/whole_course/test_platforms.py
