import itertools
import mmap

import numpy as np
import pytest

import graphc as mx
from graphc._program import compile_graph, memory, recomputing
from graphc_runtime.abi import ARENA_SLOT
from graphc_runtime.tensor import ALIGNMENT, HUGE_PAGE, address_of, allocate
from guarded import assert_matches_interpreter
from passes import training_pass

MB = 1 << 20


def planned(lives):
    """Returns each block with its start, and the arena's size."""
    blocks, plan = memory._plan([memory._Block(ARENA_SLOT, size * MB, born, dies) for size, born, dies in lives])
    starts, size = plan.lay_out({})
    placed = list(zip(blocks, starts, strict=True))
    for (a, at_a), (b, at_b) in itertools.combinations(placed, 2):
        assert a.dies < b.born or b.dies < a.born or at_a + a.size <= at_b or at_b + b.size <= at_a
    return placed, size // MB


def test_the_arena_is_the_live_set_where_largest_first_leaves_a_hole():
    residual = [(4, 0, 1), (1, 1, 5), (1, 2, 3), (1, 3, 4), (4, 4, 15), (4, 5, 6), (1, 6, 7), (1, 7, 8), (4, 8, 9)]
    assert planned(residual)[1] == 9


def test_the_layers_of_a_chain_take_turns_in_the_same_places():
    placed, _ = planned([(64, 0, 1), *((1, time, time + 1) for time in range(1, 20))])
    assert len({start for block, start in placed if block.born > 1}) <= 3


def test_backward_recomputes_a_large_activation_instead_of_keeping_it(monkeypatch):
    net = mx.sym.Convolution(mx.sym.var("data"), kernel=(1, 1), num_filter=16, no_bias=True, name="conv")
    net = mx.sym.Pooling(mx.sym.BatchNorm(net, fix_gamma=False, name="bn").relu(), kernel=(2, 2), stride=(2, 2))
    shapes, _, states = net.infer_shape(data=(2, 3, 8, 8))
    names, rng = net.list_arguments() + net.list_auxiliary_states(), np.random.default_rng(0)
    arrays = {
        name: rng.uniform(0.5, 1, shape).astype(np.float32) for name, shape in zip(names, shapes + states, strict=True)
    }
    graph, inputs = training_pass(net, arrays, net.list_arguments()[1:])

    def kept_bytes():
        program = compile_graph(graph)
        forward, backward = (
            {x.block for step in program.stages[stage] for x in step.pointers if x.slot == ARENA_SLOT}
            for stage in ("forward", "backward")
        )
        return sum(program.plans[ARENA_SLOT].sizes[block] for block in forward & backward)

    activation, before = 4 * 2 * 16 * 8 * 8, kept_bytes()
    monkeypatch.setattr(recomputing, "LEAST_BYTES", activation)
    assert kept_bytes() <= before - activation
    assert_matches_interpreter(graph, inputs)


@pytest.mark.parametrize(("size", "alignment"), [(0, 1), (100, ALIGNMENT), (MB, HUGE_PAGE), (5 * MB + 1, HUGE_PAGE)])
def test_hot_memory_is_zeroed_and_aligned(size, alignment):
    if alignment == HUGE_PAGE and not hasattr(mmap, "MADV_HUGEPAGE"):
        pytest.skip("needs transparent huge pages")
    block = allocate(size, is_hot=True)
    assert (block.size, block.any(), block.ctypes.data % alignment) == (size, False, 0)


def test_the_address_of_any_array():
    whole = np.arange(12.0)
    for array in whole, whole[5:], whole.reshape(3, 4)[2], np.frombuffer(b"read-only", np.uint8), np.zeros(()):
        assert address_of(array) == array.ctypes.data
