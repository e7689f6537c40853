"""Image classifiers. Each has `features` and then `output`, and takes images with channels first."""

import re as _re
import typing as _t

from graphc._exceptions import BadValueError as _BadValueError
from graphc.gluon.model_zoo.vision import densenet, inception, mobilenet, resnet, squeezenet, vgg
from graphc.gluon.model_zoo.vision._common import Classifier as _Classifier
from graphc.gluon.model_zoo.vision.alexnet import AlexNet, alexnet
from graphc.gluon.model_zoo.vision.densenet import DenseNet, densenet121, densenet161, densenet169, densenet201
from graphc.gluon.model_zoo.vision.inception import Inception3, inception_v3
from graphc.gluon.model_zoo.vision.mobilenet import (
    MobileNet,
    MobileNetV2,
    get_mobilenet,
    get_mobilenet_v2,
    mobilenet0_5,
    mobilenet0_25,
    mobilenet0_75,
    mobilenet1_0,
    mobilenet_v2_0_5,
    mobilenet_v2_0_25,
    mobilenet_v2_0_75,
    mobilenet_v2_1_0,
)
from graphc.gluon.model_zoo.vision.resnet import (
    BasicBlockV1,
    BasicBlockV2,
    BottleneckV1,
    BottleneckV2,
    ResNetV1,
    ResNetV2,
    get_resnet,
    resnet18_v1,
    resnet18_v2,
    resnet34_v1,
    resnet34_v2,
    resnet50_v1,
    resnet50_v2,
    resnet101_v1,
    resnet101_v2,
    resnet152_v1,
    resnet152_v2,
)
from graphc.gluon.model_zoo.vision.squeezenet import SqueezeNet, squeezenet1_0, squeezenet1_1
from graphc.gluon.model_zoo.vision.vgg import (
    VGG,
    get_vgg,
    vgg11,
    vgg11_bn,
    vgg13,
    vgg13_bn,
    vgg16,
    vgg16_bn,
    vgg19,
    vgg19_bn,
)

__all__ = [
    "VGG",
    "AlexNet",
    "BasicBlockV1",
    "BasicBlockV2",
    "BottleneckV1",
    "BottleneckV2",
    "DenseNet",
    "Inception3",
    "MobileNet",
    "MobileNetV2",
    "ResNetV1",
    "ResNetV2",
    "SqueezeNet",
    "alexnet",
    "densenet",
    "densenet121",
    "densenet161",
    "densenet169",
    "densenet201",
    "get_mobilenet",
    "get_mobilenet_v2",
    "get_model",
    "get_resnet",
    "get_vgg",
    "inception",
    "inception_v3",
    "mobilenet",
    "mobilenet0_5",
    "mobilenet0_25",
    "mobilenet0_75",
    "mobilenet1_0",
    "mobilenet_v2_0_5",
    "mobilenet_v2_0_25",
    "mobilenet_v2_0_75",
    "mobilenet_v2_1_0",
    "resnet",
    "resnet18_v1",
    "resnet18_v2",
    "resnet34_v1",
    "resnet34_v2",
    "resnet50_v1",
    "resnet50_v2",
    "resnet101_v1",
    "resnet101_v2",
    "resnet152_v1",
    "resnet152_v2",
    "squeezenet",
    "squeezenet1_0",
    "squeezenet1_1",
    "vgg",
    "vgg11",
    "vgg11_bn",
    "vgg13",
    "vgg13_bn",
    "vgg16",
    "vgg16_bn",
    "vgg19",
    "vgg19_bn",
]

_MODELS = {"alexnet": "alexnet", "inceptionv3": "inception_v3"}
_MODELS |= {name: name for name in __all__ if _re.fullmatch(r"(densenet|resnet|vgg)\d.*", name)}
_MODELS |= {f"squeezenet1.{minor}": f"squeezenet1_{minor}" for minor in (0, 1)}
for _width in ("1.0", "0.75", "0.5", "0.25"):
    _MODELS[f"mobilenet{_width}"] = f"mobilenet{_width.replace('.', '_')}"
    _MODELS[f"mobilenetv2_{_width}"] = f"mobilenet_v2_{_width.replace('.', '_')}"


def get_model(name: str, **kwargs: _t.Any) -> _Classifier:
    """The network that weight files call `name`, such as "resnet50_v1" or "mobilenetv2_1.0".

    `classes` is its number of outputs. With `pretrained=True` it gets the weights in the folder `root`, on `ctx`.
    """
    if name.lower() not in _MODELS:
        raise _BadValueError(f"There is no model {name!r}; use one of {', '.join(sorted(_MODELS))}.")
    network: _Classifier = globals()[_MODELS[name.lower()]](**kwargs)
    return network
