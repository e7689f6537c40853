"""`import graphc` loads next to nothing, and every public name is there when asked for."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import graphc


def loaded_by(module):
    script = f"import sys, {module}; print(*sys.modules)"
    return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()


def test_import_loads_no_subpackage_and_no_heavy_library():
    loaded = loaded_by("graphc")
    assert not {"graphc._ops", "graphc.module", "llvmlite", "networkx", "onnx"} & set(loaded)


def test_every_public_name_loads():
    assert set(graphc.__all__) <= set(dir(graphc))
    assert all(getattr(graphc, name) is not None for name in graphc.__all__)
    assert graphc.nd is graphc.ndarray
    with pytest.raises(AttributeError, match="no attribute 'nothing'"):
        _ = graphc.nothing


def test_type_checkers_see_every_public_name():
    tree = ast.parse(Path(graphc.__file__).read_text())
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
    assert {alias.asname or alias.name for node in imports for alias in node.names} >= set(graphc.__all__)


def test_compiling_for_a_cpu_leaves_the_gpu_generator_unloaded():
    loaded = loaded_by("graphc._program.build")
    assert {name for name in loaded if ".cuda." in name} == {"graphc_kernels.cuda.target"}


def test_a_process_that_helps_to_compile_starts_without_numpy():
    assert "numpy" not in loaded_by("graphc_kernels.parallel")
