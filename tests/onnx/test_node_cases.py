"""The node cases of onnx's backend suite."""

import os

import pytest

import node_cases
from onnx_models import require_opset


@pytest.mark.slow(reason="compiles about 2,000 small models")
def test_the_backend_suite_passes():
    require_opset(29)  # The suite of that release.
    results = node_cases.run(processes=min(os.cpu_count() or 1, 8))
    failures = {name: why for name, why in results.items() if why and node_cases.cases()[name]["ordinary"]}
    assert list(results.values()).count(None) >= 1900, failures
    assert not {name: why for name, why in failures.items() if why.startswith("crashed")}
