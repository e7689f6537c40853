"""Run a script or a module, as `python` would, with graphc in the place of mxnet."""

import os
import runpy
import sys
from pathlib import Path

_USAGE = "usage: python -m graphc.as_mxnet (SCRIPT | -m MODULE) [ARGUMENT ...]"


def _main(arguments: list[str]) -> None:
    stand_in = os.fspath(Path(__file__).with_name("_path"))
    sys.path.insert(1, stand_in)  # multiprocessing hands this list to its workers.
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [stand_in, os.environ.get("PYTHONPATH")]))
    match arguments:
        case ["-h" | "--help", *_]:
            print(f"{_USAGE}\n\n{__doc__}")
        case ["-m", module, *_]:
            sys.argv = arguments[1:]
            runpy.run_module(module, run_name="__main__", alter_sys=True)
        case [script, *_] if not script.startswith("-"):
            if not os.path.exists(script):
                sys.exit(f"graphc.as_mxnet: there is no file {script!r}.")
            sys.argv = arguments
            if not sys.flags.safe_path:
                sys.path[0] = os.path.dirname(os.path.realpath(script))
            runpy.run_path(script, run_name="__main__")
        case _:
            print(_USAGE, file=sys.stderr)
            sys.exit(2)


if __name__ == "__main__":
    _main(sys.argv[1:])
