# Sourced by run_all.sh and run_tests.sh. Sets $python to an interpreter that has what the checkout needs:
# the active environment's if it is suitable, and otherwise that of .venv, which is built when it is not.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
export PYTHONPATH="$root/lib:$root/bench:$root/classifier${PYTHONPATH:+:$PYTHONPATH}"

suitable() { "$1" "$root/scripts/check_environment.py" "$extras" 2>/dev/null; }

python=$(command -v python3 || command -v python || true)
if [ -z "$python" ] || ! suitable "$python"; then
  base=$python
  python="$root/.venv/bin/python"
  if ! suitable "$python"; then
    if [ -z "$base" ] || ! "$base" -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 15))'; then
      echo "Error: fewlabel needs Python 3.11 to 3.14, as python3 on the PATH." >&2
      exit 2
    fi
    if "$base" -c 'import platform, sys; sys.exit((sys.platform, platform.machine()) != ("darwin", "x86_64"))'; then
      echo "Error: torch has no recent build for Intel Macs. On Apple silicon, use an arm64 Python." >&2
      exit 2
    fi
    echo "Setting up $root/.venv. This takes a few minutes, once." >&2
    if ! { "$base" -m venv "$root/.venv" && "$python" -m pip install --quiet --no-compile --editable "$root[$extras]"; }; then
      echo "Error: the set-up failed; the lines above say why. Mend that and run this again." >&2
      exit 2
    fi
    # pip would compile on one core, and the packages' own tests too. Some packages ship files that do not compile.
    "$python" -W ignore -m compileall -qq -j 0 -x '/site-packages/.*/tests/' "$root/.venv/lib" || true
  fi
fi
