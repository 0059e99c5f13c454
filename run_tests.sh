#!/usr/bin/env bash
# Runs the tests, after setting up an environment if need be. Arguments go to pytest.
set -euo pipefail
extras=notebooks,course,cluster,dev
source "$(dirname "$0")/scripts/environment.sh"
cd "$root"
exec "$python" -m pytest --numprocesses 2 "$@"
