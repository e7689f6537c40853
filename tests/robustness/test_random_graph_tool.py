import multiprocessing
from pathlib import Path

import pytest


@pytest.mark.slow("starts two processes")
def test_a_crash_is_reported_and_the_next_seed_goes_on(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "tools")
    from check_random_graphs import outcomes

    others = set(multiprocessing.active_children())
    found = outcomes([(2, "short"), (1004, "long"), (3, "short")])
    assert next(found) == 0
    (worker,) = set(multiprocessing.active_children()) - others
    worker.kill()
    assert list(found) == ["the process ended with status -9", 0]
