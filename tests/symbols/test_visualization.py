"""A network as a table and as a picture."""

import itertools
import random
import re
import shutil
from xml.etree import ElementTree

import pytest

import graphc as mx
from graphc._pictures import layout
from small_models import HOSTILE_NAMES, classifier, with_hostile_names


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


def boxes_in(text):
    """The name and the position of each, from markup that must be well-formed."""
    groups = [x for x in ElementTree.fromstring(text).iter() if x.get("class", "").startswith("box")]
    return [(x[0].text.rpartition(": ")[0], tuple(map(int, re.findall(r"\d+", x.get("transform"))))) for x in groups]


def test_symbols_and_models_draw_themselves(tmp_path):
    assert [name for name, _ in boxes_in(residual()._repr_html_())] == ["data", "conv", "norm", "sum", "fc"]
    assert len(boxes_in(mx.sym.var("x_weight")._repr_html_())) == 1
    assert [name for name, _ in boxes_in(classifier()._repr_html_())][-2:] == ["fc", "softmax"]
    mx.viz.draw_network(residual(), {"data": (2, 3, 8, 8)}, hide_weights=False).save(tmp_path / "net.svg")
    assert "conv_weight" in (svg := (tmp_path / "net.svg").read_text()) and "2\u00d73\u00d78\u00d78" in svg


def test_hostile_names_stay_text_everywhere(capsys):
    model = with_hostile_names()
    assert [name for name, _ in boxes_in(model._repr_html_())][1:4] == HOSTILE_NAMES[:3]
    mx.viz.print_summary(model.symbol, {"<data>": (1, 4)})
    lines = capsys.readouterr().out.split("\n")
    assert len(lines) == 2 * len(HOSTILE_NAMES) + 8 and all(map(str.isprintable, lines))
    picture = mx.viz.plot_network(model.symbol, title=HOSTILE_NAMES[3])
    if shutil.which("dot"):
        assert {*HOSTILE_NAMES[:3], HOSTILE_NAMES[4]} <= set(ElementTree.fromstring(picture.pipe("svg")).itertext())


def test_long_edges_into_one_box_share_a_trunk():
    def width(steps):
        chain, outputs = [[], *([i] for i in range(steps - 1))], [[i] for i in range(steps)]
        return layout.lay_out([*chain, *outputs, range(steps, 2 * steps)]).width

    assert width(1000) == width(50)


def test_a_trunk_with_many_branches_stays_near():
    sources = [[], [0]]
    for _ in range(200):
        sources += [0], [len(sources) - 1, len(sources)]
    assert layout.lay_out(sources).width < 4 * layout.WIDTH


@pytest.mark.parametrize("reach", [3, 40, 2000])
def test_boxes_never_overlap_and_edges_point_down(reach):
    chance = random.Random(reach)
    sources = [
        [chance.randrange(max(0, i - reach), i) for _ in range(min(i, chance.randint(0, 3)))] for i in range(2000)
    ]
    centres = layout.lay_out(sources).centres
    assert all(centres[source][1] < y for (_, y), reads in zip(centres, sources, strict=True) for source in reads)
    for (x, y), (next_x, next_y) in itertools.pairwise(sorted(centres, key=lambda centre: centre[::-1])):
        assert y != next_y or next_x - x > layout.WIDTH
