"""What the writer logs, as TensorBoard's own reader loads it."""

import io
import json
import wave

import numpy as np
import pytest
from PIL import Image

import graphc as mx
from graphc.contrib.tensorboard import LogMetricsCallback, SummaryWriter
from small_models import classifier, random

pytest.importorskip("tensorboardX")
accumulating = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")


def read(folder):
    return accumulating.EventAccumulator(str(folder)).Reload()


def test_events_can_be_read_while_the_writer_is_open(tmp_path):
    image, values = np.arange(24, dtype=np.uint8).reshape(3, 2, 4), random(100)
    with SummaryWriter(tmp_path) as writer:
        writer.add_scalar("loss", mx.nd.array([0.5]), 3)
        writer.add_scalar("accuracy", {"train": 0.75, "../out": 0.25}, 4)
        writer.add_histogram("weights", mx.nd.array(values), 1)
        writer.add_image("bytes", mx.nd.array(image, dtype="uint8"))
        writer.add_image("grid", mx.nd.ones((5, 1, 2, 2)))
        writer.add_audio("tone", [0, 1, -1], 8000)
        writer.add_text("note", "犬")
        writer.add_pr_curve("curve", mx.nd.array([0, 1]), mx.nd.array([0.2, 0.9]), 5)
        writer.export_scalars(tmp_path / "scalars.json")
        log = read(tmp_path)
    assert [(x.step, x.value) for x in log.Scalars("loss")] == [(3, 0.5)]
    assert read(tmp_path / "accuracy" / "train").Scalars("accuracy")[0].value == 0.75
    assert len(list((tmp_path / "accuracy").iterdir())) == 2
    assert json.loads((tmp_path / "scalars.json").read_text())["accuracy/train"][0][1:] == [4, 0.75]
    histogram = log.Histograms("weights")[0].histogram_value
    assert (sum(histogram.bucket), histogram.min, histogram.max) == (100, values.min(), values.max())
    shown, grid = (
        np.array(Image.open(io.BytesIO(log.Images(tag)[0].encoded_image_string))) for tag in ("bytes", "grid")
    )
    np.testing.assert_array_equal(shown, image.transpose(1, 2, 0))
    assert (grid == 255).sum() == 5 * 3 * 2 * 2
    with wave.open(io.BytesIO(log.Audio("tone")[0].encoded_audio_string)) as sound:
        assert np.frombuffer(sound.readframes(9), "<i2").tolist() == [0, 32767, -32767]
    assert log.Tensors("note/text_summary")[0].tensor_proto.string_val == ["犬".encode()]
    assert log.Tensors("curve")[0].tensor_proto.tensor_shape.dim[1].size == 5


def test_the_projector_loads_an_embedding(tmp_path):
    from google.protobuf import text_format
    from tensorboard.plugins.projector import ProjectorConfig, projector_plugin

    points = random(3, 4)
    with SummaryWriter(tmp_path) as writer:
        writer.add_embedding('a "b"\n', mx.nd.array(points), ["x\ty", "", "犬\n"], mx.nd.ones((3, 1, 2, 2)), 7)
    (entry,) = text_format.Parse((tmp_path / "projector_config.pbtxt").read_text(), ProjectorConfig()).embeddings
    np.testing.assert_array_equal(projector_plugin._read_tensor_tsv_file(str(tmp_path / entry.tensor_path)), points)
    assert (tmp_path / entry.metadata_path).read_text().splitlines() == ["x\\ty", "''", "犬\\n"]
    assert Image.open(tmp_path / entry.sprite.image_path).size == (4, 4)


def test_graphs_have_distinct_names_and_all_their_edges(tmp_path):
    halves = mx.sym.split(mx.sym.var("^a:1\n"), 2, name="same")
    nets = classifier(), mx.gluon.nn.Dense(2, prefix="d_"), mx.sym.relu(halves[1], name="same")
    graphs = []
    for number, net in enumerate(nets):
        with SummaryWriter(tmp_path / str(number)) as writer:
            writer.add_graph(net)
        graphs.append({node.name: (node.op, list(node.input)) for node in read(tmp_path / str(number)).Graph().node})
    assert graphs[0]["conv/conv"] == ("Convolution", ["data", "conv/conv_weight"])
    assert graphs[1]["d_fwd/d_fwd"] == ("FullyConnected", ["data", "d_fwd/d_weight", "d_fwd/d_bias"])
    assert [inputs for _, inputs in graphs[2].values()] == [[], ["_a_1\\n"], ["same:1"]]


def test_two_callbacks_share_a_folder(tmp_path):
    metric = mx.metric.Accuracy()
    metric.update([mx.nd.array([1, 0])], [mx.nd.array([[0, 1], [0, 1]])])
    for prefix in None, "eval":
        callback = LogMetricsCallback(tmp_path, prefix)
        callback(mx.model.BatchEndParam(2, 0, metric, None))
        callback(mx.model.BatchEndParam(2, 0, None, None))
        callback.summary_writer.close()
    log = read(tmp_path)
    assert [(x.step, x.value) for tag in ("accuracy", "eval-accuracy") for x in log.Scalars(tag)] == [(2, 0.5)] * 2


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("add_scalar", [[1, 2]], "give one number"),
        ("add_histogram", [[np.nan]], "NaN or infinity"),
        ("add_image", [np.zeros((5, 5, 3))], "channels before"),
        ("add_image", [np.full((2, 2), 7.0)], "scale it"),
        ("add_embedding", [np.zeros((2, 2)), ["one"]], "needs 2 rows"),
    ],
)
def test_what_would_show_wrongly_is_refused(tmp_path, method, arguments, message):
    with SummaryWriter(tmp_path) as writer, pytest.raises(mx.MXNetError, match=message):
        getattr(writer, method)("tag", *arguments)
