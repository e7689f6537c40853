"""The model zoo's sizes and weight files."""

import math
import runpy
from pathlib import Path

import numpy as np
import pytest

import graphc as mx
from graphc.gluon.model_zoo import model_store, vision

# Counted in MXNet 1.9.1, with the running statistics.
SIZES = {
    "alexnet": 61100840,
    "vgg16_bn": 138374440,
    "resnet34_v1": 21814696,
    "resnet50_v2": 25595060,
    "squeezenet1.0": 1248424,
    "densenet121": 8062504,
    "mobilenet0.75": 2601976,
    "mobilenetv2_0.5": 1983104,
    "inceptionv3": 23869000,
}


@pytest.mark.parametrize("name", SIZES)
def test_sizes(name):
    net, side = vision.get_model(name), 299 if name == "inceptionv3" else 224
    net.infer_shape(mx.nd.zeros((1, 3, side, side)))
    assert sum(math.prod(parameter.shape) for parameter in net.collect_params().values()) == SIZES[name]


@pytest.mark.parametrize("file", ["squeezenet1.1.params", "squeezenet1.1-33ba0f93.params"])
def test_weights_come_from_the_named_folder(file, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"squeezenet1\.1\.params"):
        vision.squeezenet1_1(pretrained=True, root=tmp_path)
    net = vision.squeezenet1_1(classes=2)
    net.infer_shape(mx.nd.zeros((1, 3, 224, 224)))
    net.initialize(mx.init.Constant(3))
    net.save_parameters(tmp_path / file)
    loaded = vision.get_model("SqueezeNet1.1", pretrained=True, root=tmp_path, classes=2)
    assert loaded.output[0].weight.data().asnumpy().min() == 3
    model_store.purge(tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_named_folder_is_never_replaced_by_a_download(tmp_path):
    with pytest.raises(FileNotFoundError, match="resnet18_v1"):
        vision.resnet18_v1(pretrained=True, root=tmp_path)


def test_the_two_bottlenecks_refuse_each_others_weights(tmp_path):
    late, early = (vision.BottleneckV1(8, 2, True, 4, late_stride=flag) for flag in (True, False))
    late.infer_shape(mx.nd.zeros((1, 4, 4, 4)))
    late.initialize()
    late.save_parameters(tmp_path / "late")
    with pytest.raises(mx.MXNetError, match="bias"):
        early.load_parameters(tmp_path / "late")


@pytest.mark.slow(reason="downloads pretrained weights from Hugging Face")
@pytest.mark.parametrize("repository", ["timm/resnet50.a1_in1k", "microsoft/resnet-50"])
def test_resnet50_from_hugging_face_names_a_coffee(repository):
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "classify_photo.py"))
    net = vision.resnet50_v1(pretrained=repository)
    net.hybridize()
    photo = example["load_photo"](example["sample_photos"]()[0])
    assert example["load_class_names"]()[np.argmax(net(mx.nd.array(photo[None])).asnumpy())] == "espresso"
