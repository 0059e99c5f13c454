#!/usr/bin/env bash
# Regenerates every table and figure. ./run_all.sh --help lists the options.
set -euo pipefail
extras=notebooks
if [[ " $*" == *" --scheduler"* ]]; then extras=notebooks,cluster; fi
source "$(dirname "$0")/scripts/environment.sh"
exec "$python" -m fewlabel.gallery.run_all "$@"
