"""Builds, hybridizes and runs GluonCV's models on seeded weights, with whatever `import mxnet` finds.

python tools/gluoncv_worker.py RESULTS.npz MODEL ...
"""

import sys
import warnings
import zlib

import numpy as np

SIDES = {"inceptionv3": 299, "ssd_300_vgg16_atrous_voc": 300, "mask_rcnn_resnet18_v1b_coco": 160}


def seeded(path: str, shape: tuple[int, ...]) -> np.ndarray | None:
    """Values that keep activations near 1 through a deep network. None leaves anchors and the like as they are."""
    draws, role = np.random.RandomState(zlib.crc32(path.encode())), path.rpartition(".")[2]
    if role.endswith("weight"):
        return draws.standard_normal(shape) * np.prod(shape[1:]) ** -0.5
    if role.endswith(("gamma", "_var")):
        return draws.uniform(0.7, 1.3, shape)
    return draws.uniform(-0.2, 0.2, shape) if role.endswith(("bias", "beta", "_mean")) else None


def leaves(nested: object) -> list:
    return [leaf for part in nested for leaf in leaves(part)] if isinstance(nested, list | tuple) else [nested]


def by_place(outputs: list[np.ndarray]) -> list[np.ndarray]:
    """A detector's classes, scores and boxes by class and place, since nearly equal scores may come in either order."""
    if len(outputs) < 3 or outputs[2].shape[-1] != 4:
        return outputs
    order = np.lexsort([outputs[2][0] @ [1, 2, 3, 5], outputs[0].ravel()])
    return [output[:, order] for output in outputs]


def run(name: str) -> list[np.ndarray]:
    import mxnet as mx
    from gluoncv import model_zoo

    side, settings = SIDES.get(name, 32 if name.startswith("cifar") else 128), {}
    if name.endswith(("_voc", "_coco", "_ade", "_citys")) or "pose" in name:
        settings["pretrained_base"] = False
    if name.startswith(("fcn", "psp", "deeplab", "icnet", "fastscnn", "danet")):
        settings["crop_size"] = side
    net = model_zoo.get_model(name, pretrained=False, **settings)
    net.initialize()
    net.hybridize()
    image = mx.nd.array(np.random.RandomState(0).standard_normal((1, 3, side, side)))
    net(image)
    for path, parameter in net._collect_params_with_prefix().items():
        if parameter._data is not None and (values := seeded(path, parameter.shape)) is not None:
            parameter.set_data(mx.nd.array(values))
    return by_place([output.asnumpy() for output in leaves(net(image))])


def main(path: str, *names: str) -> None:
    sys.modules["torch"] = None  # GluonCV refuses to load beside PyTorch 2.
    warnings.simplefilter("ignore")
    np.savez(path, **{f"{name} {i}": output for name in names for i, output in enumerate(run(name))})


if __name__ == "__main__":
    main(*sys.argv[1:])
