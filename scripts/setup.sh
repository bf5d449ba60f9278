#!/usr/bin/env bash
# Installs whatever is missing: compilers through apt, and the pinned Python packages into .venv.
# usage: [EXTRAS=scores,tflite] [PYTHON=path] scripts/setup.sh [COMMAND:APT_PACKAGE ...]
# EXTRAS is all of them unless given. The arguments are further tools that the caller needs.
set -euo pipefail
cd "$(dirname "$0")/.."
exec >&2

install_packages() {
    local sudo=()
    [ "$(id -u)" = 0 ] || sudo=(sudo)
    echo "Installing $*"
    if command -v apt-get >/dev/null; then
        # One unreachable source fails the update, though the packages may still install.
        "${sudo[@]}" apt-get update -qq || true
        "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" && return
    fi
    echo "error: could not install system packages. Run this, then try again:"
    echo "    sudo apt-get update && sudo apt-get install -y $*"
    exit 3
}

has_header() {
    echo "#include <$2>" | "$1" -E -x c - >/dev/null 2>&1
}

is_wanted_python() {
    [ "$("$1" -c 'import sys; print("%d.%d" % sys.version_info[:2])' 2>/dev/null)" = "$version" ]
}

# Every match on the PATH is tried, since pyenv's shims exist for versions that they refuse to run.
find_python() {
    while read -r python; do
        ! is_wanted_python "$python" || return 0
    done < <(type -ap "${PYTHON:-python$version}" python3 .python/bin/python3)
    return 1
}

# Few releases of Debian and Ubuntu package any one version of Python, so the others get conda-forge's.
install_python() {
    local system=/usr/bin/python3 scratch
    "$system" -c 'import ensurepip' 2>/dev/null || install_packages python3-venv ca-certificates
    if apt-cache show "python$version-venv" >/dev/null 2>&1; then
        install_packages "python$version-venv" "python$version-dev"
        return
    fi
    echo "Installing Python $version from conda-forge into .python"
    scratch=$(mktemp -d)
    "$system" -m venv "$scratch" && "$scratch/bin/pip" install --quiet py-rattler==0.30.2 &&
        "$scratch/bin/python" scripts/fetch_python.py "$version" "$PWD/.python" || true
    rm -rf "$scratch"
}

no_python() {
    echo "error: Ossicle needs Python $version, and $1. Install it, with one of"
    echo "    uv python install $version; pyenv install $version; conda create -n py python=$version"
    echo "then put python$version on the PATH, or set PYTHON to its path, and try again."
    exit 3
}

make_venv() {
    if [ -n "${PYTHON:-}" ] && ! is_wanted_python "$PYTHON"; then
        no_python "PYTHON=$PYTHON is not that"
    fi
    find_python || { install_python && find_python; } || no_python "could not install it"
    # Debian packages venv and the headers, which pesq compiles against, apart from Python itself.
    if ! "$python" -c 'import ensurepip, sysconfig; open(sysconfig.get_path("include") + "/Python.h")' 2>/dev/null; then
        install_packages "python$version-venv" "python$version-dev"
    fi
    # The one that was found may lie inside the .venv that is about to move.
    python=$("$python" -c 'import sys; print(sys._base_executable)')
    # An old .venv may hold packages of the user's own, so it is kept, and comes back if the install fails.
    if [ -e .venv ] || [ -L .venv ]; then
        old_venv=.venv-old-$(date +%Y%m%d-%H%M%S)
        mv .venv "$old_venv"
        trap 'rm -rf .venv; mv "$old_venv" .venv; echo "The earlier .venv is back in place"' EXIT
    fi
    "$python" -m venv .venv
}

version=$(tr -d '[:space:]' <.python-version)
missing=()
for tool in arm-none-eabi-gcc:gcc-arm-none-eabi cc:gcc "$@"; do
    command -v "${tool%%:*}" >/dev/null || missing+=("${tool#*:}")
done
has_header arm-none-eabi-gcc math.h || missing+=(libnewlib-arm-none-eabi)
has_header cc math.h || missing+=(libc6-dev)
# `ossicle listen` and `record` load PortAudio, and it reaches a sound server through ALSA's plugins.
case ",${EXTRAS:-all}," in *,all,* | *,sound,*)
    [[ $(PATH=$PATH:/sbin ldconfig -p) == *libportaudio.so* ]] || missing+=(libportaudio2 libasound2-plugins)
esac
[ ${#missing[@]} = 0 ] || install_packages "${missing[@]}"

wanted=$({ pwd -P && cat .python-version pyproject.toml constraints.txt; } | cksum)
extras=${EXTRAS:-all}
old_venv=
if ! is_wanted_python .venv/bin/python || [ ! -x .venv/bin/pip ]; then
    make_venv
elif grep -qsxF -e "$wanted all" -e "$wanted $extras" .venv/installed; then
    exit 0
fi

echo "Installing Python packages into .venv; the first time takes a few minutes"
.venv/bin/python -m pip install --quiet --constraint constraints.txt --editable ".[$extras]"
trap - EXIT
[ -z "$old_venv" ] || echo ".venv is new, for Python $version. The earlier one is now $old_venv, which you may delete"
# pip leaves an editable package uncompiled, which slows every start where Python may not write bytecode.
.venv/bin/python -m compileall -q toolchain
{ grep -sF "$wanted " .venv/installed || true; echo "$wanted $extras"; } >.venv/installed.new
mv .venv/installed.new .venv/installed
