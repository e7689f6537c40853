"""Many like cases, of which the everyday run takes the first few."""

import pytest


def sampled(cases, quick):
    """For `parametrize`, with a tuple where a case has several arguments."""
    cases, slow = list(cases), pytest.mark.slow("is one of many like cases")
    rest = (pytest.param(*(case if isinstance(case, tuple) else [case]), marks=slow) for case in cases[quick:])
    return [*cases[:quick], *rest]
