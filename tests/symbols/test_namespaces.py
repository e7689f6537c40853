"""The modules that offer operators, and the files that describe them."""

import ast
import importlib
import inspect
from pathlib import Path

import pytest

import graphc as mx
from graphc._ops.manual import COMMAND, generated_files

ROOT = Path(__file__).parents[2]


def test_the_reference_and_the_stubs_are_current():
    stale = [path for path, contents in generated_files().items() if (ROOT / path).read_text("utf-8") != contents]
    assert not stale, f"run: {COMMAND}"


@pytest.mark.parametrize("package", ["symbol", "ndarray"])
@pytest.mark.parametrize(
    ("namespace", "name", "spelling"),
    [
        ("op", "Convolution", "Convolution"),
        ("contrib", "box_nms", "_contrib_box_nms"),
        ("linalg", "gemm2", "_linalg_gemm2"),
        ("image", "to_tensor", "_image_to_tensor"),
    ],
)
def test_a_namespace_offers_its_operators_and_its_stub_agrees(package, namespace, name, spelling):
    module = importlib.import_module(f"graphc.{package}.{namespace}")
    assert module is getattr(getattr(mx, package), namespace)
    assert getattr(module, name) is getattr(getattr(mx, package)._internal, spelling)
    assert name in dir(module)
    assert all(callable(getattr(module, name)) for name in module.__all__)

    stub = ast.parse(generated_files()[f"graphc/{package}/_stubs/{namespace}.pyi"])
    functions = {node.name: node for node in stub.body if isinstance(node, ast.FunctionDef)}
    assert name in functions
    for declared, node in functions.items():
        arguments = [*node.args.args, node.args.vararg, *node.args.kwonlyargs, node.args.kwarg]
        assert [a.arg for a in arguments if a] == list(inspect.signature(getattr(module, declared)).parameters)
        assert ast.get_docstring(node).strip() == getattr(module, declared).__doc__


def test_contrib_has_its_older_names():
    from graphc.contrib.ndarray import MultiBoxPrior

    assert MultiBoxPrior is mx.nd.contrib.MultiBoxPrior is mx.contrib.nd.MultiBoxPrior
    assert mx.contrib.sym.ROIAlign is mx.contrib.symbol.ROIAlign is mx.sym.contrib.ROIAlign


def test_a_misspelt_operator_gets_a_suggestion():
    with pytest.raises(AttributeError, match="did you mean 'box_nms'"):
        mx.sym.contrib.boxnms  # noqa: B018
    assert not hasattr(mx.sym.linalg, "Convolution")
