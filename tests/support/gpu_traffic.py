"""What the simulator's driver is asked to do."""

import gc
from collections import Counter
from contextlib import contextmanager

from graphc_runtime.cuda.simulator import install

WAITS = "cuStreamSynchronize", "cuCtxSynchronize", "cuEventSynchronize", "upload from ordinary memory"


@contextmanager
def traffic():
    """Afterwards it has the calls by name, "waits", and the bytes "to device", "to host" and "between devices"."""
    driver, counts = install(), Counter()
    gc.disable()  # Freeing other tests' garbage would wait.
    before = driver.calls + driver.copied
    try:
        yield counts
    finally:
        gc.enable()
    counts.update(driver.calls + driver.copied - before)
    counts["waits"] = sum(counts[name] for name in WAITS)
