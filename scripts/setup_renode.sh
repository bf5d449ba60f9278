#!/usr/bin/env bash
# Installs Renode from conda-forge into .venv/renode, unless it is there or on the PATH. It takes 1 GB.
set -euo pipefail
cd "$(dirname "$0")/.."
exec >&2

if [ -f .venv/renode/installed ] || command -v renode >/dev/null; then
    exit 0
fi
if ! installer=$(command -v micromamba || command -v mamba || command -v conda); then
    echo "error: Renode is not on the PATH, and installing it needs micromamba, mamba or conda"
    exit 3
fi
echo "Installing Renode into .venv/renode"
"$installer" create --quiet --yes --prefix "$PWD/.venv/renode" --override-channels --channel conda-forge renode-cli=1.16.1
touch .venv/renode/installed
