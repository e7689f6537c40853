"""A small classifier with a numpy reference, and building and running C programs against its library."""

import importlib.util
import json
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import graphc as mx
from small_models import assert_close, random

PROGRAMS = Path(__file__).parents[1] / "library" / "programs"
FREE = {"data": ("N", 3, "H", "W")}


def needs(*tools):
    """CI installs them all, so there a missing one fails the test."""
    missing = [x for x in tools if not (importlib.util.find_spec(x) if x == "ziglang" else shutil.which(x))]
    missing += ["Linux on x86-64"] * ((sys.platform, platform.machine()) != ("linux", "x86_64"))
    return pytest.mark.skipif(bool(missing) and not os.environ.get("CI"), reason=f"needs {', '.join(missing)}")


def classifier(seed=0):
    """Images of at least 4 by 4 in, four probabilities out."""
    x = mx.sym.Convolution(mx.sym.var("data"), kernel=(3, 3), num_filter=6, no_bias=True, name="conv")
    x = mx.sym.relu(mx.sym.BatchNorm(x, fix_gamma=False, name="bn"))
    x = mx.sym.mean(mx.sym.Pooling(x, kernel=(2, 2), stride=(2, 2), pool_type="max"), axis=(2, 3), name="pool")
    symbol = mx.sym.SoftmaxOutput(mx.sym.FullyConnected(x, num_hidden=4, name="fc"), name="softmax")
    shapes = {"conv_weight": (6, 3, 3, 3), "fc_weight": (4, 6), "fc_bias": (4,)}
    shapes |= {f"bn_{slot}": (6,) for slot in ("gamma", "beta", "moving_mean", "moving_var")}
    params = {name: random(*shape, seed=seed + i) / 2 for i, (name, shape) in enumerate(shapes.items())}
    params["bn_moving_var"] = 1 + params["bn_moving_var"] ** 2
    return mx.Model(symbol, params, {"classes": ["ant", "bee", "cat", "dog"]})


def pooled(model, x):
    p = {name: array.asnumpy().astype(np.float64) for name, array in model.params.items()}
    x = np.einsum("ncyxij,ocij->nyxo", sliding_window_view(x, (3, 3), axis=(2, 3)), p["conv_weight"])
    x = (x - p["bn_moving_mean"]) / np.sqrt(p["bn_moving_var"] + 1e-3) * p["bn_gamma"] + p["bn_beta"]
    return sliding_window_view(x.clip(0), (2, 2), axis=(1, 2))[:, ::2, ::2].max((4, 5)).mean((1, 2))


def classified(model, x):
    scores = np.exp(pooled(model, x) @ model.params["fc_weight"].asnumpy().T + model.params["fc_bias"].asnumpy())
    return scores / scores.sum(1, keepdims=True)


def run(*command, folder=None):
    done = subprocess.run(list(map(str, command)), cwd=folder, capture_output=True, text=True, timeout=300, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.splitlines()


def build(source, folder, *libraries, compiler=("cc",)):
    """By default it links the folder's libnet.so."""
    program = folder / Path(source).stem
    if not program.exists():
        linked = libraries or (f"-L{folder}", "-lnet", f"-Wl,-rpath,{folder}")
        flags = "-Wall", "-Wextra", "-Werror", f"-I{folder}", "-pthread"
        run(*compiler, *flags, PROGRAMS / source, "-o", program, *linked)
    return program


def floats(line, *shape):
    return np.array(line.split(), np.float64).reshape(shape or -1)


MODEL = classifier()
STEPS, BATCH, SGD = 8, 5, {"learning_rate": 0.1, "momentum": 0.9, "wd": 0.01}


def images(folder, *shape):
    (x := random(*shape, seed=9)).tofile(folder / "x.bin")
    return x


def export_everything(folder, **options):
    """One library with training and the MXPred calls, from a graph file that graphc would have written otherwise."""
    MODEL.save(folder / "net-symbol.json")
    graph = json.loads((folder / "net-symbol.json").read_text())
    (folder / "net-symbol.json").write_text(json.dumps(graph, sort_keys=True))
    compiled = mx.compile(mx.load(folder / "net"), {"data": ("N", 3, 8, 8)})
    options |= {"train": True, "optimizer_params": SGD, "mxpred": True}
    compiled.export_library(folder / "libnet.so", typical={"N": BATCH}, **options)
    return folder


def check_training(folder, *runner, compiler=("cc",)):
    x = images(folder, STEPS, BATCH, 3, 8, 8)
    (labels := x.mean((3, 4)).argmax(2).astype(np.float32)).tofile(folder / "labels.bin")
    losses, weight, scores = run(*runner, build("train.c", folder, compiler=compiler), STEPS, BATCH, folder=folder)

    module, wanted = mx.mod.Module(MODEL.symbol), []
    module.bind([("data", x.shape[1:])], [("softmax_label", (BATCH,))])
    module.set_params(MODEL.arg_params, MODEL.aux_params)
    module.init_optimizer(optimizer="sgd", optimizer_params=SGD)
    for step in range(STEPS):
        if step == STEPS // 2:
            module._optimizer.set_learning_rate(0.01)
        module.forward_backward(mx.io.DataBatch([mx.nd.array(x[step])], [mx.nd.array(labels[step])]))
        wanted.append(-np.log(module.get_outputs()[0].asnumpy()[range(BATCH), labels[step].astype(int)]).mean())
        module.update()
    trained = mx.Model(MODEL.symbol, dict.__or__(*module.get_params()))
    assert_close(floats(losses), np.array(wanted))
    assert_close(floats(weight, 4, 6), trained.params["fc_weight"].asnumpy())
    assert_close(floats(scores, BATCH, 4), classified(trained, x[0]))


def check_predictions(folder, *runner, graph="net-symbol.json", params="net-0000.params", compiler=("cc",)):
    x = images(folder, 2, 3, 8, 8)
    one, two, key, array = run(*runner, build("predict.c", folder, compiler=compiler), graph, params, folder=folder)
    assert_close(floats(one, 1, 4), classified(MODEL, x[:1]))
    assert_close(floats(two, 2, 4), classified(MODEL, x))
    assert_close(floats(array), MODEL.params[key[4:]].asnumpy().ravel())
