"""Scripts in a process of their own, for tests that fork, signal or limit it."""

import os
import signal
import subprocess
import sys
import textwrap
import traceback
from pathlib import Path

PRELUDE = f"""
import faulthandler, os, signal, sys, threading, time
faulthandler.dump_traceback_later(280)
sys.path.append({str(Path(__file__).parent)!r})
import numpy as np
import graphc as mx
from processes import in_child
from small_models import assert_close, classified, classifier, random
"""


def run_script(script, folder, **variables):
    """Its output. It runs in `folder`, and fails the test by failing."""
    path = folder / "script.py"
    path.write_text(PRELUDE + textwrap.dedent(script))
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"} | {name: str(x) for name, x in variables.items()}
    done = subprocess.run(
        [sys.executable, path], cwd=folder, env=environment, capture_output=True, text=True, timeout=300, check=False
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def in_child(function):
    """Call it in a forked process. Returns a function that waits for its exit code."""
    if (child := os.fork()) == 0:
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(120)
            function()
            os._exit(0)
        finally:
            traceback.print_exc()
            os._exit(1)
    return lambda: os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
