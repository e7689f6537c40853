"""Graph JSON and `.params` files with random damage give a clean error or a clean load, under a memory cap."""

import json
import struct
import subprocess
import sys
from pathlib import Path

import pytest

import graphc as mx
from everyday import sampled

SCRIPT = Path(__file__).parents[1] / "support" / "mutations.py"


@pytest.mark.parametrize("count", sampled([2000, 20_000], 1))
def test_damaged_files_are_refused_or_load_cleanly(count):
    done = subprocess.run([sys.executable, SCRIPT, "0", str(count)], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    outcomes = json.loads(done.stdout)
    assert sum(outcomes.values()) == count
    assert len(outcomes) == 5
    assert min(outcomes.values()) > count / 100, "the damage should reach every stage of loading"


def test_a_flood_of_empty_arrays_is_refused_before_any_is_made():
    count = 1_000_001
    with pytest.raises(mx.MXNetError, match="the limit is 1,000,000"):
        mx.nd.load_frombuffer(struct.pack("<3Q", 0x112, 0, count) + bytes(4 * count + 8))


def graph_of(*nodes):
    return json.dumps({"nodes": [{"op": "null", "name": "x", "inputs": []}, *nodes], "heads": [[len(nodes), 0]]})


def test_a_few_bytes_cannot_claim_millions_of_tensors():
    def split(source):
        return {"op": "split", "name": "parts", "inputs": [[source, 0]], "param": {"num_outputs": "100000"}}

    with pytest.raises(mx.MXNetError, match="limit of 1,000,000 outputs"):
        mx.sym.load_json(graph_of(*map(split, range(1000))))
    with pytest.raises(mx.MXNetError, match="it has 1 inputs, but needs 100000"):
        mx.sym.load_json(graph_of(split(0) | {"op": "amp_multicast"}))
