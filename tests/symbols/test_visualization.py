"""A network as a table and as a picture."""

import pytest

import graphc as mx


def residual(name="norm"):
    x = mx.sym.var("data")
    y = mx.sym.BatchNorm(mx.sym.Convolution(x, kernel=(3, 3), pad=(1, 1), num_filter=3, name="conv"), name=name)
    return mx.sym.FullyConnected(mx.sym.elemwise_add(y, x, name="sum"), num_hidden=5, name="fc")


def test_the_summary_counts_what_is_learned(capsys):
    mx.viz.print_summary(residual(), {"data": (2, 3, 8, 8)}, line_length=80)
    rows = [line.split() for line in capsys.readouterr().out.splitlines() if line[0] not in "_="]
    assert rows[1:] == [
        ["data(null)", "3x8x8", "0"],
        ["conv(Convolution)", "3x8x8", "84", "data"],
        ["norm(BatchNorm)", "3x8x8", "6", "conv"],
        ["sum(elemwise_add)", "3x8x8", "0", "norm"],
        ["data"],
        ["fc(FullyConnected)", "5", "965", "sum"],
        ["Total", "params:", "1055"],
    ]


def test_the_summary_needs_no_shapes(capsys):
    mx.viz.print_summary(residual())
    assert "fc(FullyConnected)" in capsys.readouterr().out
    with pytest.raises(TypeError, match="Expected a Symbol"):
        mx.viz.print_summary("net")


def test_the_picture_keeps_names_as_text():
    picture = mx.viz.plot_network(residual('<a:"b">\\N'), shape={"data": (2, 3, 8, 8)}, dtype={"data": "float32"})
    assert picture.source.count("->") == picture.source.count('"3x8x8 (float32)"') == 5
    assert r'label="<a:\"b\">\\N\nBatchNorm"' in picture.source
    assert "conv_weight" not in picture.source
    assert "conv_weight" in mx.viz.plot_network(residual(), hide_weights=False).source
