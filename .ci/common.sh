# shellcheck shell=bash
# What the scripts behind .ci/run share. They run in the root of the checkout.

# Environments take gigabytes, so they are kept between runs, and outside the checkout.
environments=${COURSE_CI_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/differentiable-kernels-ci}
every_extra=test,lint,compiler,luisa,triton,slangpy,nbgrader,hub,benchmark,site

# What the tests need that pip cannot give.
install_system_packages() {
  # Chromium and OpenSSL for the browser and hub tests; the others for LuisaCompute.
  apt_install chromium openssl clang-15 libllvm15 libvulkan1 libx11-6 libxext6 libsm6 libice6
  # For SlangPy.
  install_software_vulkan
  # JupyterHub's proxy.
  command -v npm >/dev/null || apt_install npm
  local proxy=configurable-http-proxy@5.3.0
  npm list --global "$proxy" >/dev/null || $([ "$(id -u)" = 0 ] || echo sudo) npm install --global "$proxy"
}

apt_install() {
  if ! dpkg --status "$@" >/dev/null 2>&1; then
    local as_root
    as_root=$([ "$(id -u)" = 0 ] || echo sudo)
    $as_root apt-get update -qq
    DEBIAN_FRONTEND=noninteractive $as_root apt-get install -y -qq --no-install-recommends "$@"
  fi
}

# Mesa's driver, which runs Vulkan on the CPU. SlangPy cannot open Debian 12's, so that takes the backport.
install_software_vulkan() {
  if ! grep -qx VERSION_CODENAME=bookworm /etc/os-release; then
    apt_install libvulkan1 mesa-vulkan-drivers
    return
  fi
  local installed as_root mirror
  installed=$(dpkg-query --show --showformat '${db:Status-Status} ${Version}' mesa-vulkan-drivers 2>/dev/null || true)
  if [ "${installed% *}" = installed ] && dpkg --compare-versions "${installed#* }" ge 25; then
    return
  fi
  as_root=$([ "$(id -u)" = 0 ] || echo sudo)
  if [ -z "$(mirrors_of bookworm-backports)" ]; then
    mirror=$(mirrors_of bookworm | sed -n 1p)
    echo "deb ${mirror:-http://deb.debian.org/debian} bookworm-backports main" |
      $as_root tee /etc/apt/sources.list.d/bookworm-backports.list >/dev/null
  fi
  $as_root apt-get update -qq
  DEBIAN_FRONTEND=noninteractive $as_root apt-get install -y -qq --no-install-recommends \
    --target-release bookworm-backports mesa-vulkan-drivers
}

# Where this machine's apt gets that release of Debian.
mirrors_of() {
  # shellcheck disable=SC2016 # apt fills this in.
  apt-get indextargets --no-release-info --format '$(REPO_URI)' "Release: $1" | grep '/debian/$' || true
}

# conda_environment NAME PACKAGE... makes it if need be, and sets $prefix to its folder.
conda_environment() {
  prefix=$environments/$1
  if ! compgen -G "$prefix/conda-meta/python-[0-9]*" >/dev/null; then
    micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "${@:2}"
  fi
}

# course_environment NAME VERSION EXTRAS: that Python with the tested packages, but for PyTorch. Its CPU build comes
# from conda-forge, which does not have every release for every Python.
course_environment() {
  conda_environment "$1" "python=$2" pip "pytorch[version='>=$(tested_version torch)',build='cpu*']"
  grep -v '^torch==' constraints.txt >"$prefix/constraints.txt"
  "$prefix/bin/python" -m pip install --quiet --no-compile --constraint "$prefix/constraints.txt" \
    --editable ".[$3]"
}

tested_version() {
  sed -nE "s/^$1==([^;]+).*/\1/p" constraints.txt | tail -n 1
}
