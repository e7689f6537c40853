"""The page of `graphc inspect --html`: its data, and how it behaves in a browser."""

import itertools
import json
import re

import pytest

import graphc as mx
from browsers import find_browser, open_browser
from graphc._cli import main
from small_models import HOSTILE_NAMES, classifier, with_hostile_names


def page_of(net, shape, folder):
    net.save(str(folder / "net-symbol.json"))
    words = "--shape", shape, "--html", str(folder / "net.html"), "--seconds", "0.01"
    assert main(["inspect", str(folder / "net-symbol.json"), *words]) == 0
    return folder / "net.html"


def data_of(page):
    return json.loads(re.search('type="application/json">(.*?)</script>', page.read_text())[1])


def assert_sound_plan(memory):
    """Two buffers share bytes only one after the other, or as a kernel's input and the result that replaces it."""
    for a, b in itertools.combinations(memory["buffers"], 2):
        shares_bytes = a["offset"] < b["offset"] + b["bytes"] and b["offset"] < a["offset"] + a["bytes"]
        assert not shares_bytes or a["dies"] <= b["born"] or b["dies"] <= a["born"]
    assert 0 < max(memory["live"]) <= max(x["offset"] + x["bytes"] for x in memory["buffers"]) <= memory["arena"]


def test_the_page_joins_layers_kernels_and_memory(tmp_path):
    data = data_of(page_of(classifier(), "2,3,4,4", tmp_path))
    layers = {layer["name"]: layer for layer in data["layers"]}
    assert list(layers) == ["data", "conv", "bn", "relu", "pool", "fc", "softmax"]
    assert (layers["conv"]["parameters"], layers["conv"]["flops"]) == (15, 2 * 15 * 32)
    assert set(layers["conv"]["kernels"]) & set(layers["bn"]["kernels"])
    assert all(kernel["seconds"] > 0 for kernel in data["kernels"])
    assert sum(x["seconds"] for x in data["layers"]) == pytest.approx(sum(x["seconds"] for x in data["kernels"]))
    assert data["weightBytes"] == 4 * data["parameters"] == 4 * 59
    assert_sound_plan(data["memory"])


def test_a_graph_with_a_loop_and_no_parameter_file_gets_a_page(tmp_path):
    cell = mx.sym.RNN(
        mx.sym.var("data"), state=mx.sym.zeros((1, 2, 3)), state_size=3, num_layers=1, mode="gru", name="gru"
    )
    data = data_of(page_of(cell, "5,2,4", tmp_path))
    assert "ran with ones" in data["notes"][0]
    assert len(data["layers"][-1]["kernels"]) > 2
    assert_sound_plan(data["memory"])


def test_names_cannot_end_the_script(tmp_path):
    page = page_of(with_hostile_names(), "1,4", tmp_path)
    assert page.read_text().count("</script>") == 2 and "<img" not in page.read_text()
    layers = data_of(page)["layers"]
    assert [layer["name"] for layer in layers[1:4]] == HOSTILE_NAMES[:3]
    assert layers[-1]["kernels"] and not set(layers[-1]["kernels"]) & set(layers[-2]["kernels"])


class Tab:
    def __init__(self, browser, page):
        self.browser, self.address = browser, page.as_uri()
        browser.get("about:blank")
        browser.get_log("performance")
        browser.get(self.address)

    def all(self, selector):
        return self.browser.find_elements("css selector", selector)

    def click(self, selector, text=""):
        next(x for x in self.all(selector) if text in x.get_attribute("textContent")).click()

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(x => x.textContent)"
        return self.browser.execute_script(script, selector)

    def search(self, text):
        self.all("#search")[0].send_keys("\ue00c", text)  # Escape comes first.

    def assert_quiet(self):
        assert self.browser.get_log("browser") == []
        events = [json.loads(entry["message"])["message"] for entry in self.browser.get_log("performance")]
        asked = {x["params"]["request"]["url"] for x in events if x["method"] == "Network.requestWillBeSent"}
        assert asked - {"data:,"} == {self.address}


@pytest.fixture(scope="module")
def browser():
    pytest.importorskip("selenium")
    if not find_browser():
        pytest.skip("needs chromium and chromedriver")
    with open_browser() as opened:
        yield opened


@pytest.mark.slow(reason="compiles ResNet-50 and starts a browser")
def test_resnet_in_a_browser(browser, tmp_path):
    with mx.name.NameManager():  # Its layers are numbered from 0, whatever ran before.
        resnet = mx.gluon.model_zoo.vision.resnet50_v1(prefix="")(mx.sym.var("data"))
    tab = Tab(browser, page_of(resnet, "1,3,224,224", tmp_path))
    assert len(tab.all("#layers .box")) == 175 > len(tab.all("#kernels .box")) > 53
    assert {"25.6 M", "103 MB", "7.72 G"} <= set(tab.texts("#totals dd")) and tab.all("#memory .buffer")

    tab.click("#layers .box", "relu0_fwd")
    assert tab.texts("#details h3") == ["relu0_fwd"]
    tab.click("#kernels .linked")
    assert [text.partition(":")[0] for text in tab.texts("#layers .linked title")] == [
        "conv0_fwd",
        "batchnorm0_fwd",
        "relu0_fwd",
    ]
    assert tab.all("#memory .linked") and "product" in tab.texts("#details pre")[0]

    tab.click("th button", "Parameters")
    assert tab.texts("tbody td:nth-child(5)")[0] == "2.36 M"
    tab.search("dense")
    assert tab.texts("tbody td:nth-child(2)") == tab.texts("#details h3") == ["dense0_fwd"]
    box, frame = tab.all("#layers .chosen.box")[0].rect, tab.all("#layers .view")[0].rect
    assert frame["y"] < box["y"] < frame["y"] + frame["height"]
    tab.click("#layers button", "+")
    assert tab.all("#layers .chosen.box")[0].rect["width"] == pytest.approx(1.4 * box["width"], abs=2)

    light = tab.all("body")[0].value_of_css_property("background-color")
    tab.click("#theme")
    tab.click("#heat")
    assert tab.all("body")[0].value_of_css_property("background-color") != light
    tab.assert_quiet()


@pytest.mark.slow(reason="starts a browser")
def test_hostile_names_in_a_browser(browser, tmp_path):
    tab = Tab(browser, page_of(with_hostile_names(), "1,4", tmp_path))
    shown = []
    for _ in range(1 + len(HOSTILE_NAMES)):
        tab.all("#search")[0].send_keys("\ue015")  # Down
        shown += tab.texts("#details h3")
    escaped = r"line\nbreak\ttab\x00\x1b[2J\u2028\u202e"
    assert shown == ["<data>", *HOSTILE_NAMES[:3], escaped, *HOSTILE_NAMES[4:-1], "twin #9"]
    tab.search("</script>")
    tab.click("#details .link", "matmul")
    assert tab.texts("#layers .linked title")[0].startswith(HOSTILE_NAMES[0])
    assert browser.title == "net-symbol.json · graphc" and len(tab.all("script")) == 2 and not tab.all("img")
    tab.assert_quiet()
