#!/usr/bin/env bash
# Runs the tests, after setting up an environment if need be. Arguments go to pytest.
set -euo pipefail
extras=notebooks,course,cluster,dev
source "$(dirname "$0")/scripts/environment.sh"
cd "$root"
# The tests fill every core with processes, so further threads would only spin. Keeping freed memory saves page faults.
export OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 OMP_WAIT_POLICY=passive
export MALLOC_MMAP_THRESHOLD_=33554432 MALLOC_TRIM_THRESHOLD_=536870912
exec "$python" -m pytest --numprocesses 2 "$@"
