"""Trains the runs of this job for some minutes. Call it again to go on. It needs no network and no Jupyter.

The records are gathered in results.zip, beside this file. At home, `fewlabel run --merge results.zip` files them.
"""

# `fewlabel pack` copies this file into a job as work.py. It imports only the standard library, since it has to find
# out which packages are missing.

import argparse
import json
import math
import os
import re
import signal
import subprocess
import sys
import time
import zipfile
from importlib import metadata
from pathlib import Path

JOB = Path(__file__).resolve().parent
NEEDED = "torch transformers pandas pyarrow scikit-learn pillow pydantic platformdirs cloudpickle psutil".split()
TIME_TO_END = 3  # seconds, to stop the training and to write results.zip


def is_installed(package: str) -> bool:
    return any(metadata.distributions(name=re.split(r"[^\w.-]", package)[0]))


def check_files(sizes: dict[str, int]) -> None:
    for name, size in sizes.items():
        if not (JOB / name).is_file() or (JOB / name).stat().st_size != size:
            sys.exit(f"Error: {JOB / name} is missing or incomplete. Copy the job again, with all of its parts.")


def install_wheels(carried: list[str]) -> Path:
    """Into the job's own folder, and only those that this machine lacks."""
    folder = JOB / "packages-{}.{}".format(*sys.version_info)
    lacking = [package for package in carried if not is_installed(package)]
    if lacking and not (folder / "complete").exists():
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-index", "--no-compile", "--upgrade"]
        if subprocess.run([*pip, f"--find-links={JOB / 'wheels'}", f"--target={folder}", *lacking]).returncode:
            sys.exit(f"Error: pip could not install {', '.join(lacking)} from the job's wheels. Its reason is above.")
        (folder / "complete").touch()
    sys.path.append(str(folder))
    if absent := [package for package in NEEDED if not is_installed(package)]:
        sys.exit(f"Error: this Python lacks {', '.join(absent)}. Install them, or pack the job with --wheels.")
    return folder


def gather_results() -> int:
    """Returns the number of records."""
    files = sorted(file for file in (JOB / "results").rglob("[!.]*") if file.is_file())
    with zipfile.ZipFile(scratch := JOB / f".partial-{os.getpid()}.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for file in files:
            archive.write(file, file.relative_to(JOB / "results"))
    scratch.replace(JOB / "results.zip")
    return sum(file.match("runs/*/*.json") for file in files)


def train(options: argparse.Namespace, deadline: float, packages: Path) -> int:
    """In a process of its own, which can be stopped at any moment. Its workers end with it."""
    variables = {"PYTHONPATH": os.pathsep.join([str(JOB / "code"), str(packages)]), "HF_HUB_OFFLINE": "1"}
    variables |= {"FEWLABEL_DATA": str(JOB / "data"), "FEWLABEL_CACHE": str(JOB / "cache")}
    variables |= {"FEWLABEL_DEADLINE": str(deadline)}
    command = [sys.executable, "-m", "fewlabel.job.work", json.dumps([options.jobs, options.dry_run])]
    with subprocess.Popen(command, cwd=JOB, env=os.environ | variables) as process:
        try:
            return process.wait(None if options.dry_run else deadline - time.time())
        except (subprocess.TimeoutExpired, KeyboardInterrupt):
            process.kill()
    print("\nStopped. The finished runs are stored. Give the same command again to go on.")
    return 0


def main() -> int:
    started = time.time()
    parser = argparse.ArgumentParser(prog="fewlabel work JOB", description=__doc__, allow_abbrev=False)
    parser.add_argument("--minutes", type=float, default=math.inf, help="stop after so long (default: at the end)")
    parser.add_argument("--jobs", type=int, metavar="N", help="how many processes to use")
    parser.add_argument("--dry-run", action="store_true", help="time a few steps, say what would fit, and stop")
    options = parser.parse_args()
    if not options.minutes > 0 or (options.jobs is not None and options.jobs < 1):
        parser.error("--minutes and --jobs must be above 0")
    described = json.loads((JOB / "job.json").read_text(encoding="utf-8"))
    check_files(described["files"])
    packages, before = install_wheels(described["wheels"]), gather_results()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # which a cluster sends at its time limit
    status = train(options, started + min(60 * options.minutes, 1e8) - TIME_TO_END, packages)
    if not options.dry_run:
        now = gather_results()
        print(f"New records: {now - before}. All {now} are in {JOB / 'results.zip'}, the one file to take home.")
    return status


if __name__ == "__main__":
    sys.exit(main())
