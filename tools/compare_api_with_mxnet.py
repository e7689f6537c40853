"""Compares graphc's public names and signatures with those of a live MXNet 1.9.1.

    python tools/compare_api_with_mxnet.py PYTHON_WITH_MXNET [-k SUBSTRING]

Every call that MXNet's signature allows must be allowed here and mean the same: the same positions, keywords and plain
defaults. graphc may take more. Any gap that LEFT_OUT does not name fails the run.
"""

import argparse
import importlib
import inspect
import json
import os
import pkgutil
import re
import subprocess
import sys
import warnings
from collections import Counter
from collections.abc import Iterator
from typing import Any

PACKAGES = [
    *(
        "ndarray",
        "autograd",
        "random",
        "symbol",
        "executor",
        "module",
        "model",
        "rnn",
        "callback",
        "monitor",
        "kvstore",
    ),
    *(
        "registry",
        "test_utils",
        "metric",
        "initializer",
        "lr_scheduler",
        "optimizer",
        "gluon",
        "io",
        "recordio",
        "image",
    ),
    *("contrib.text", "contrib.svrg_optimization", "contrib.quantization"),
]

# Patterns of whole dotted names, without "mxnet.". A name covers all that is inside it.
LEFT_OUT = {
    r"(ndarray|symbol)\.numpy(_extension)?|.*\.as_(np|nd)_ndarray": "mx.np and mx.npx",
    r"ndarray\.(ndarray\.)?imdecode": "fails in MXNet 1.9.1 itself; mx.image.imdecode replaced it",
    r"contrib\.text\.embedding\.\w+\.pretrained_\w+_sha1": "helpers that download",
    r"gluon\.data\.dataloader\.(\w*Queue|ConnectionWrapper|\w+_v1|re\w+_ndarray)|io\.utils": "internals",
    r"io\.MXDataIter\.__init__": "handles of MXNet's C library",
    r"ndarray\.op\.CachedOp|contrib\.quantization\.combine_histogram": "internals",
    r"kvstore\.(kvstore_server|KVStoreServer)": "parameter servers",
    r"test_utils\.(download\w*|get_(mnist\w*|cifar10|zip_data|bz2_data))": "helpers that download",
    r"test_utils\.(get_im2rec_path|has_tvm_ops|is_op_runnable|is_cd_run|is_aarch64_run)": "MXNet's own build",
    r"(ndarray|symbol)\.(gen_\w+|register)": "how MXNet generates its operators' functions",
    r".*\.(NDArray|\w+NDArray|Symbol|Executor|CachedOp)\.(__init__|handle|is_np_sym)": "handles of MXNet's C library",
    r"(ndarray|symbol)\.contrib\.(backward_\w+)": "MXNet's own gradient kernels",
    r"(ndarray|symbol)\.contrib\.(quantized_\w+|dgl_\w+|edge_id)": "oneDNN's int8 layers and DGL's graph operators",
    r"ndarray\.(ndarray\.)?(DL\w+|get_indexing_\w+|get_oshape_\w+|indexing_key_\w+|check_boolean_\w+)": "internals",
    r"optimizer\.(optimizer\.)?NDabs|metric\.PearsonCorrelation\.(reset_micro|update_cov|update_variance)": "internals",
    r"gluon\.model_zoo\.vision\.alexnet\.\w+": "importable; the function alexnet hides its module, as in MXNet",
    r"module\.executor_group|kvstore\.base\.TestStore|contrib\.svrg_optimization\.svrg_optimizer": "internals",
}

Parameter = tuple[str, str, str | None]
"""A name, its kind, and its default: None if it has none, and "?" if that is no plain literal."""


def parameters_of(function: Any) -> list[Parameter] | None:
    try:
        found = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return None
    return [(p.name, p.kind.name, default_of(p.default)) for p in found if p.name not in ("self", "cls")]


def default_of(value: Any) -> str | None:
    if value is inspect.Parameter.empty:
        return None
    if isinstance(value, int | float):
        return repr(float(value))
    if isinstance(value, str):
        return repr(os.path.expanduser(value))
    return "None" if value is None else "?"


def home_of(value: Any) -> str:
    return getattr(value, "__module__", None) or ""


def modules_of(package: Any) -> Iterator[Any]:
    yield package
    for _, name, _ in pkgutil.iter_modules(getattr(package, "__path__", ())):
        if not name.startswith("_"):
            try:
                yield from modules_of(importlib.import_module(f"{package.__name__}.{name}"))
            except ImportError:  # It needs a package that is not installed.
                continue


def describe_mxnet() -> dict[str, list[Parameter] | None]:
    """Every public name, with its parameters if it can be called. A class's members are listed once."""
    api: dict[str, list[Parameter] | None] = {}
    seen = set()
    for module in (m for name in PACKAGES for m in modules_of(importlib.import_module(f"mxnet.{name}"))):
        path = module.__name__.removeprefix("mxnet.")
        api[path] = None
        for name, value in list(vars(module).items()):
            is_own = home_of(value).startswith((module.__name__, "mxnet.registry")) and callable(value)
            if name.startswith("_") or not (is_own or name in getattr(module, "__all__", ())):
                continue
            api[f"{path}.{name}"] = None if inspect.isclass(value) or id(value) in seen else parameters_of(value)
            if inspect.isclass(value) and id(value) not in seen:
                api[f"{path}.{name}.__init__"] = parameters_of(value)
                for member in {m for base in value.__mro__ if home_of(base).startswith("mxnet") for m in vars(base)}:
                    if not member.startswith("_"):
                        api[f"{path}.{name}.{member}"] = parameters_of(getattr(value, member, None))
            seen.add(id(value))
    return dict(sorted(api.items()))


def find(name: str) -> Any:
    """graphc's counterpart. Raises AttributeError or ImportError if there is none."""
    found: Any = importlib.import_module("graphc")
    for part in name.removesuffix(".__init__").split("."):
        if inspect.ismodule(found) and not hasattr(found, part):
            found = importlib.import_module(f"{found.__name__}.{part}")
        else:
            found = getattr(found, part)
    return found


def mismatch(theirs: list[Parameter], ours: list[Parameter], is_operator: bool) -> str | None:
    kinds, defaults = {kind for _, kind, _ in ours}, {name: default for name, _, default in ours}
    positional = [name for name, kind, _ in ours if kind.startswith("POSITIONAL")]
    for position, (name, kind, default) in enumerate(theirs):
        if kind.startswith("VAR"):
            continue
        if name == "_" or (name not in defaults and "VAR_KEYWORD" in kinds and position >= len(positional)):
            continue
        if name not in defaults:
            return f"it lacks the parameter {name}"
        if kind.startswith("POSITIONAL") and positional[position : position + 1] != [name] and not is_operator:
            return f"{name} must be parameter {position + 1}, but they are ({', '.join(positional)})"
        if is_operator or default is None or default == "?":  # An operator's function hides its defaults.
            continue
        if defaults[name] is None or (defaults[name] != default and not {"?", "None"} & {defaults[name], default}):
            return f"the default of {name} is {defaults[name]}, not {default}"
    known = {name for name, _, _ in theirs}
    needed = [name for name, kind, default in ours if default is None and kind[:3] != "VAR" and name not in known]
    if needed and "_" not in known and not any(kind.startswith("VAR") for _, kind, _ in theirs):
        return f"it needs {needed[0]}, which MXNet does not take"
    return None


def gaps(api: dict[str, list[Parameter] | None], wanted: str) -> Iterator[tuple[str, str]]:
    """Each name with its problem. What is inside a missing name is not listed again."""
    missing: tuple[str, ...] = ()
    for name, theirs in api.items():
        if wanted not in name or name.startswith(missing):
            continue
        try:
            ours = find(name)
        except (AttributeError, ImportError):
            missing += (f"{name}.",)
            yield name, "missing"
            continue
        if theirs is not None and (own := parameters_of(ours)) is not None:
            is_operator = [parameter[0] for parameter in theirs[-2:]] in (["name", "kwargs"], ["out", "kwargs"])
            if (
                own
                and own[0][0] == "data"
                and inspect.isclass(find(name.rpartition(".")[0]))
                and "__init__" not in name
            ):
                own = (
                    own if theirs and theirs[0][0] == "data" else own[1:]
                )  # An operator's function serves as a method.
            if problem := mismatch(theirs, own, is_operator and name.startswith(("ndarray", "symbol"))):
                yield name, problem


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("python", help="an interpreter that has MXNet 1.9.1")
    parser.add_argument("-k", default="", metavar="SUBSTRING", help="compare only the names that contain this")
    options = parser.parse_args()
    described = subprocess.run([options.python, __file__, "--describe"], stdout=subprocess.PIPE, check=True)
    api = json.loads(described.stdout.splitlines()[-1])
    left_out, failed = Counter[str](), 0
    for name, problem in gaps(api, options.k):
        if reason := next((why for names, why in LEFT_OUT.items() if re.fullmatch(rf"({names})(\..*)?", name)), None):
            left_out[reason] += 1
        else:
            failed += 1
            print(f"{name}: {problem}")
    for reason, count in left_out.items():
        print(f"left out, {count}: {reason}")
    print(f"{sum(options.k in name for name in api)} names compared, {failed} gaps")
    sys.exit(failed > 0)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    if sys.argv[1:] == ["--describe"]:
        print(json.dumps(describe_mxnet()))
    else:
        main()
