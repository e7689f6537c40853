"""The `graphc` command.

Each command is a module. Its docstring is its help, and it defines `EXAMPLES`, `configure(parser)`, `execute(args)`,
which returns the report that `--json` prints, and `describe(report)`, which gives the same as lines of text. A report
with an "error" is printed, and then fails the command.
"""

import argparse
import json
import os
import sys
import textwrap
import traceback
from collections.abc import Sequence
from typing import NoReturn

import graphc
from graphc._cli import bench, cache, check, compile, convert, doctor, inspect, profile, quantize, run
from graphc._cli.console import Report, UsageError, printable, strict_json
from graphc._ops.operator import suggest
from graphc_runtime import LibraryError

COMMANDS = {
    "inspect": inspect,
    "run": run,
    "convert": convert,
    "quantize": quantize,
    "compile": compile,
    "bench": bench,
    "profile": profile,
    "check": check,
    "cache": cache,
    "doctor": doctor,
}

FAILED, MISUSED, BUG, INTERRUPTED, PIPE_CLOSED = 1, 2, 70, 130, 141


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; see `{self.prog} --help`.")


def _parsers() -> dict[str, _Parser]:
    """The parser of each command, and under "" the one that lists them."""

    def parser(name: str, description: str, examples: str) -> _Parser:
        # An abbreviation that works today would break when a later release adds a flag.
        return _Parser(
            prog=f"graphc {name}".strip(),
            description=description,
            epilog="examples:\n" + textwrap.indent(examples.strip(), "  "),
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )

    listing = "\n".join(f"  {name:9}{str(module.__doc__).splitlines()[0]}" for name, module in COMMANDS.items())
    examples = "\n".join(module.EXAMPLES.strip().splitlines()[0] for module in COMMANDS.values())
    top = parser(
        "", f"Inspect, run, convert, compile and time MXNet and ONNX models.\n\ncommands:\n{listing}", examples
    )
    top.usage = "graphc COMMAND [--help] [--json] ..."
    top.add_argument("--version", action="version", version=f"graphc {graphc.__version__}")
    parsers = {"": top}
    for name, module in COMMANDS.items():
        parsers[name] = parser(name, str(module.__doc__), module.EXAMPLES)
        parsers[name].add_argument("--json", action="store_true", help="print the report, or the error, as JSON")
        module.configure(parsers[name])
    return parsers


def _dispatch(argv: list[str]) -> int:
    parsers = _parsers()
    name = next((word for word in argv if not word.startswith("-")), "")
    if name == "help":
        parsers.get(argv[-1], parsers[""]).print_help()
        return 0
    if not name:
        parsers[""].parse_args([word for word in argv if word != "--json"])
        parsers[""].print_help(sys.stderr)
        return MISUSED
    if name not in COMMANDS:
        raise UsageError(f"There is no command {name!r}{suggest(name, COMMANDS)}; use {', '.join(COMMANDS)}.")
    argv.remove(name)
    # What follows -- is a script's. argparse would look for our flags in it.
    ours = argv.index("--") if name == "profile" and "--" in argv else len(argv)
    args = parsers[name].parse_intermixed_args(argv[:ours])
    if theirs := argv[ours + 1 :]:
        args.arguments += theirs
    report: Report = COMMANDS[name].execute(args)
    lines = strict_json(report).splitlines() if args.json else map(printable, COMMANDS[name].describe(report))
    print(*lines, sep="\n", flush=True)
    return _fail(report["error"], FAILED, as_json=False) if "error" in report else 0


def _fail(message: str, status: int, as_json: bool) -> int:
    print("graphc: error:", "\n".join(map(printable, message.splitlines())), file=sys.stderr)
    if as_json:
        print(json.dumps({"error": message}))
    return status


def _explain(error: Exception) -> tuple[str, int]:
    if isinstance(error, UsageError):
        return str(error), MISUSED
    if isinstance(error, OSError) and error.filename is not None:
        return f"{error.filename}: {error.strerror}.", FAILED
    if isinstance(error, MemoryError):
        return f"Out of memory; try a smaller --shape. {error}".strip(), FAILED
    if isinstance(error, graphc.MXNetError | LibraryError | OSError):
        return str(error), FAILED
    return f"{type(error).__name__}: {error}\nThis is a fault in graphc. GRAPHC_TRACEBACK=1 shows where.", BUG


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    try:
        return _dispatch(words.copy())
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:  # As in `graphc inspect ... | head`. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    except Exception as error:  # noqa: BLE001
        if os.environ.get("GRAPHC_TRACEBACK") == "1":
            traceback.print_exc()
        return _fail(*_explain(error), as_json="--json" in words)
