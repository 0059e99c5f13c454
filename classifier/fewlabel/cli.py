"""The `fewlabel` command. Each of its commands is imported when it is called, so that `--help` need not wait."""

import io
import sys
from importlib import import_module

from fewlabel.commands.options import parser
from fewlabel.errors import exit_status


def main(arguments: list[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    if arguments[:1] == ["run"]:
        from fewlabel.gallery import run_all  # noqa: TID251  (this command and the next four are the bench's)

        return run_all.main(arguments[1:])
    if arguments[:1] in (["pack"], ["work"]):
        return import_module("fewlabel.job.commands").main(arguments)
    if arguments[:1] in (["notebooks"], ["assignment"]):
        return import_module("fewlabel.course.commands").main(arguments)
    options = parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a label may hold what the terminal cannot show
    return exit_status(lambda: import_module(f"fewlabel.commands.{options.command}").run(options))


if __name__ == "__main__":
    sys.exit(main())
