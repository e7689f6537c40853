"""Run GluonCV's unmodified models on graphc and on a live MXNet, with the same weights, and compare their outputs.

python tools/compare_gluoncv.py PYTHON_WITH_MXNET [MODEL ...]

Both interpreters need GluonCV: see docs/gluon.md. `--record tests/gluon/gluoncv_outputs.npz` keeps a sample of
MXNet's outputs for the tests.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

WORKER = Path(__file__).with_name("gluoncv_worker.py")
TOLERANCE = 1e-4
MODELS = """
resnet18_v1b resnet50_v1d se_resnext50_32x4d resnest14 mobilenetv3_small darknet53 hrnet_w18_small_v1_c
ssd_512_mobilenet1.0_voc ssd_300_vgg16_atrous_voc yolo3_mobilenet1.0_voc center_net_resnet18_v1b_voc
cifar_resnet20_v2 faster_rcnn_resnet50_v1b_voc mask_rcnn_resnet18_v1b_coco
fcn_resnet50_voc psp_resnet50_ade deeplab_resnet50_ade fastscnn_citys simple_pose_resnet18_v1b
""".split()  # noqa: SIM905

# MXNet's defaults give wrong or unrepeatable answers in places.
MXNET_SETTINGS = {"MXNET_SUBGRAPH_BACKEND": "NONE", "MXNET_ENGINE_TYPE": "NaiveEngine"}


def outputs(python: list[str], model: str) -> list[np.ndarray]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "results.npz")
        command = [*python, str(WORKER), str(path), model]
        done = subprocess.run(command, env=os.environ | MXNET_SETTINGS, capture_output=True, text=True, check=False)
        if done.returncode:
            raise RuntimeError(f"{' '.join(python)} failed:\n{done.stderr[-1500:]}")
        with np.load(path) as results:
            return list(results.values())


def on_graphc(model: str) -> list[np.ndarray]:
    return outputs([sys.executable, "-m", "graphc.as_mxnet"], model)


def error(got: np.ndarray, want: np.ndarray) -> float:
    """The largest difference, as a share of the largest value."""
    return float(np.abs(got - want).max() / (np.abs(want).max() or 1)) if got.shape == want.shape else np.inf


def sample(output: np.ndarray) -> np.ndarray:
    """Few enough elements to keep in the repository."""
    return output.ravel()[:: output.size // 400 | 1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("python", help="an interpreter that has MXNet 1.9.1")
    parser.add_argument("models", nargs="*", default=MODELS)
    parser.add_argument("--record", type=Path, metavar="FILE.npz")
    options, failed, recorded = parser.parse_args(), 0, {}
    for model in options.models:
        try:
            wanted, got = outputs([options.python], model), on_graphc(model)
        except RuntimeError as problem:
            print(f"FAIL {model}: {problem}", flush=True)
            failed += 1
            continue
        errors = [error(*pair) for pair in zip(got, wanted, strict=True)]
        passed = all(found <= TOLERANCE for found in errors)
        print(f"{'ok  ' if passed else 'FAIL'} {model}: {' '.join(f'{found:.1e}' for found in errors)}", flush=True)
        failed += not passed
        recorded |= {f"{model} {position}": sample(output) for position, output in enumerate(wanted)}
    if options.record:
        np.savez_compressed(options.record, **recorded)
    sys.exit(failed > 0)


if __name__ == "__main__":
    main()
