"""Compare compiled random graphs with the interpreter, on one thread and on all.

    python tools/check_random_graphs.py 10000                 # the seeds 0 to 9,999
    python tools/check_random_graphs.py 10000 --first 6200    # the rest of them, after an interruption
    python tools/check_random_graphs.py 500 --kind network    # only networks

A seed decides its graph. Each Program runs between guard pages and poisoned zones, and must give the same bits on one
thread as on all. The graphs run in another process, so a crash or a hang is reported and the next seed goes on.
"""

import argparse
import multiprocessing
import os
import random
import sys
import tempfile
import traceback
from collections import Counter
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/support"))

from graphc._ir import interpret
from graphc._program.build import build_program
from graphc_kernels.target import host_target
from guarded import assert_close, run_guarded
from random_graphs import RandomGraph
from random_networks import RandomNetwork, lower_thresholds

# Of each 100 seeds. Time goes into compiling kernels, so most graphs are short.
KINDS = {"short": 94, "large": 3, "long": 2, "network": 1}
PATIENCE_SECONDS = 600
DRAWS = 4
REPORT_EVERY = 500


class ShortGraph(RandomGraph):
    """With few first shapes, graphs share many of their kernels."""

    def first_shape(self):
        return self.rng.choice([(2, 3, 7, 19), (3, 16, 6, 5)])


class LargeGraph(RandomGraph):
    """Large enough that threads share its kernels at the usual thresholds."""

    def first_shape(self):
        return self.rng.randint(2, 4), self.rng.choice([16, 21, 32]), self.rng.randint(40, 60), self.rng.randint(40, 70)


def draw(seed, kind, patch):
    patch("graphc_kernels.parallel.MOST_PROCESSES", 0)  # Starting them for each graph costs more than they save.
    if kind != "large":  # So that threads share even the smallest kernel.
        patch("graphc_runtime.tables.WORK_PER_THREAD", 1)
    if kind == "network":
        lower_thresholds(patch)
        return RandomNetwork(seed, random.Random(seed).choice([(2, 13, 9), (1, 20, 17), (3, 37), (2, 4, 5, 3)]))
    if kind == "large":
        return LargeGraph(seed, lengths=(2, 5), training=0.2)
    return RandomGraph(seed) if kind == "long" else ShortGraph(seed, lengths=(2, 3), training=0.05)


def assert_all_close(got, want):
    for name in want:
        assert_close(got[name], want[name], name)


def is_sensitive(graph, inputs, want):
    """Whether the last digits of the inputs move the interpreter's own results, as at a kink or a tie."""
    signs = np.random.default_rng(0).choice
    try:
        for _ in range(8):
            nudged = {name: np.nextafter(x, signs([-9, 9], x.shape).astype(x.dtype)) for name, x in inputs.items()}
            assert_all_close(interpret(graph, nudged), want)
    except AssertionError:
        return True
    return False


def check(seed, kind):
    """Returns how many times the inputs had to be drawn again."""
    with ExitStack() as patches:
        drawn = draw(seed, kind, lambda name, value: patches.enter_context(mock.patch(name, value)))
        target = host_target()
        if seed % 7 == 0:  # Schedules depend on the thread count too.
            target = replace(target, threads=1)
        program = build_program(lambda: drawn.graph, {}, target)
        for again in range(DRAWS):
            want = interpret(drawn.graph, inputs := drawn.inputs())
            alone, shared = (run_guarded(program, inputs, want, threads=threads) for threads in (1, None))
            for name in want:
                np.testing.assert_array_equal(alone[name], shared[name], f"{name} depends on the threads")
            try:
                assert_all_close(alone, want)
                return again
            except AssertionError:
                if again == DRAWS - 1 or not is_sensitive(drawn.graph, inputs, want):
                    raise


def work(cases, results):
    for seed, kind in cases:
        try:
            results.send(check(seed, kind))
        except Exception as error:  # noqa: BLE001
            results.send(str(error) if isinstance(error, AssertionError) else traceback.format_exc(-6))


def outcomes(cases):
    """For each case, what `check` returns, or what went wrong as text."""
    context, done = multiprocessing.get_context("spawn"), 0
    while done < len(cases):
        results, sender = context.Pipe(duplex=False)
        worker = context.Process(target=work, args=(cases[done:], sender), daemon=True)
        worker.start()
        sender.close()
        try:
            while done < len(cases) and results.poll(PATIENCE_SECONDS):
                yield results.recv()
                done += 1
            failure = f"no answer within {PATIENCE_SECONDS} s"
        except EOFError:
            worker.join()
            failure = f"the process ended with status {worker.exitcode}"
        finally:
            worker.kill()
            worker.join()
        if done < len(cases):
            yield failure
            done += 1


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("end", type=int, help="the seed before which to stop")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--kind", choices=KINDS, help="draw only graphs of this kind")
    options = parser.parse_args()
    kinds = list(Counter(KINDS).elements())
    cases = [(seed, options.kind or kinds[seed % len(kinds)]) for seed in range(options.first, options.end)]
    failures = redrawn = 0
    with tempfile.TemporaryDirectory(prefix="graphc-random-") as cache:
        os.environ["GRAPHC_CACHE_DIR"] = cache
        for (seed, kind), outcome in zip(cases, outcomes(cases), strict=True):
            if isinstance(outcome, str):
                failures += 1
                print(f"FAILED seed {seed} ({kind}): {outcome.strip()}", flush=True)
            else:
                redrawn += outcome > 0
            if (seed + 1) % REPORT_EVERY == 0:
                print(f"checked up to seed {seed}", flush=True)
    counts = ", ".join(f"{count:,} {kind}" for kind, count in Counter(kind for _, kind in cases).items())
    print(f"{len(cases):,} graphs ({counts}) on 1 and {host_target().threads} threads: {failures} failed")
    print(f"{redrawn} needed other inputs, since their first lay at a kink")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
