"""Binding, sharing, gradient requests and reuse of Programs."""

import gc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import graphc as mx
from graphc._network import lowering

sym, nd, cpu = mx.sym, mx.nd, mx.cpu()
x, w = sym.var("x"), sym.var("w")
dense = sym.FullyConnected(x, num_hidden=2, name="fc")


def randomized(executor):
    rng = np.random.default_rng(0)
    for array in executor.arg_arrays + executor.aux_arrays:
        array[:] = rng.random(array.shape) + 0.5
    return executor


def dense_by_numpy(executor):
    data, weight, bias = (array.asnumpy() for array in executor.arg_arrays)
    return data @ weight.T + bias


def test_bound_arrays_are_shared_and_a_new_weight_is_used():
    args = [nd.ones((4, 3)), nd.ones((2, 3)), nd.zeros((2,))]
    executor = dense.bind(cpu, args)
    held = executor.forward()[0]
    assert_array_equal(held.asnumpy(), 3)
    args[1][0] = 2  # Through a view.
    executor.forward(x=np.full((4, 3), 10))
    assert_array_equal(held.asnumpy(), [[60, 30]] * 4)
    assert_array_equal(args[0].asnumpy(), 10)
    assert executor.output_dict["fc_output"] is held


def test_replacing_an_entry_binds_the_new_array():
    executor = randomized(dense.simple_bind(cpu, x=(4, 3)))
    executor.forward(is_train=True)
    weight, bias = nd.ones((2, 3)), nd.ones((2,))
    executor.arg_dict["fc_weight"], executor.arg_arrays[2] = weight, bias
    assert executor.arg_arrays[1] is weight
    assert executor.arg_dict["fc_bias"] is bias
    with pytest.raises(mx.MXNetError, match="call forward"):
        executor.backward(nd.ones((4, 2)))
    executor.arg_dict["fc_weight"] *= 3
    assert_allclose(executor.forward()[0].asnumpy(), dense_by_numpy(executor), 1e-5)
    with pytest.raises(ValueError, match=r"must be float32 \(2, 3\)"):
        executor.arg_dict["fc_weight"] = bias
    with pytest.raises(TypeError, match=r"\[:\] = values"):
        executor.arg_dict["fc_bias"] = np.ones(2)
    with pytest.raises(TypeError):
        executor.arg_arrays.append(bias)


def test_add_gives_three_times_the_gradient():
    net, head = sym.BatchNorm(dense, fix_gamma=False), np.arange(8.0).reshape(4, 2) ** 2
    once, thrice = (randomized(net.simple_bind(cpu, request, x=(4, 3))) for request in ("write", "add"))
    for executor in (once, thrice):
        executor.forward(is_train=True)
        for _ in range(3):
            executor.backward(head)
    for written, added in zip(once.grad_arrays, thrice.grad_arrays, strict=True):
        assert_allclose(added.asnumpy(), 3 * written.asnumpy(), 1e-4, 1e-3)


def test_a_bias_beside_a_frozen_weight_gets_its_gradient():
    executor = dense.simple_bind(cpu, {"fc_bias": "write"}, x=(4, 3))
    executor.forward(is_train=True)
    executor.backward({"fc_output": nd.ones((4, 2))})
    assert executor.grad_arrays[:2] == [None, None]
    assert_array_equal(executor.grad_dict["fc_bias"].asnumpy(), 4)


def test_backward_after_inference_is_in_inference_mode():
    executor = sym.Dropout(sym.BatchNorm(x, eps=0, name="bn")).simple_bind(cpu, x=(4, 3))
    executor.aux_dict["bn_moving_var"][:] = 4
    executor.forward()
    executor.backward(nd.ones((4, 3)))
    assert_allclose(executor.grad_dict["x"].asnumpy(), 0.5)
    assert_array_equal(executor.aux_dict["bn_moving_var"].asnumpy(), 4)


def test_only_outputs_that_are_no_loss_need_a_head_gradient():
    executor = sym.Group([sym.identity(x, name="plain"), sym.MakeLoss(x), sym.BlockGrad(x)]).simple_bind(cpu, x=(2,))
    executor.forward(is_train=True)
    with pytest.raises(mx.MXNetError, match="'plain_output', which is no loss"):
        executor.backward()
    executor.backward(nd.array([10, 20]))
    assert_array_equal(executor.grad_dict["x"].asnumpy(), [11, 21])


def test_variables_of_one_name_are_one():
    executor = (x * sym.var("x")).simple_bind(cpu, x=(1,))
    executor.forward(is_train=True, x=np.array([3]))
    executor.backward(nd.ones((1,)))
    assert_array_equal(executor.grad_dict["x"].asnumpy(), [6])
    with pytest.warns(UserWarning, match="'fc_weight', so they share"):
        sym.FullyConnected(dense, num_hidden=2, name="fc").simple_bind(cpu, x=(1, 2))


def test_reshape_shares_what_it_can():
    executor = randomized(dense.simple_bind(cpu, x=(4, 3)))
    small, large = executor.reshape(x=(2, 3)), executor.reshape(allow_up_sizing=True, x=(7, 3))
    assert large.grad_dict["fc_weight"] is executor.grad_dict["fc_weight"]
    executor.arg_dict["fc_weight"][:] = 2
    for other in (small, large):
        assert_allclose(other.forward(x=np.ones(other.arg_dict["x"].shape))[0].asnumpy(), dense_by_numpy(other), 1e-5)
    assert_array_equal(executor.arg_dict["x"].asnumpy()[:2], 1)
    with pytest.raises(mx.MXNetError, match="allow_up_sizing"):
        executor.reshape(x=(5, 3))
    with pytest.raises(mx.MXNetError, match=r"'fc_weight' from \(2, 3\) to \(2, 2\).*partial_shaping"):
        executor.reshape(x=(4, 2))


def test_reshape_keeps_inputs_that_do_not_follow():
    executor = sym.broadcast_mul(x, w).simple_bind(cpu, x=(4, 3), w=(1, 3))
    assert executor.reshape(x=(2, 3)).arg_dict["w"] is executor.arg_dict["w"]


def test_simple_bind_shares_on_request():
    pool = {}
    first = dense.simple_bind(cpu, shared_buffer=pool, x=(4, 3))
    second = dense.simple_bind(cpu, shared_arg_names=["fc_bias"], shared_exec=first, shared_buffer=pool, x=(2, 3))
    assert second.grad_dict["fc_bias"] is first.grad_dict["fc_bias"]
    second.arg_dict["x"][:] = 1
    assert first.arg_dict["x"].asnumpy().sum() == 6


def test_undecided_dtypes_follow_a_cast_before_they_default():
    executor = sym.FullyConnected(x.astype("float64"), num_hidden=2).simple_bind(cpu, x=(1, 3))
    assert [array.dtype for array in executor.arg_arrays] == [np.float32, np.float64, np.float64]


def test_copy_params_from_copies_all_or_nothing():
    executor = dense.simple_bind(cpu, x=(4, 3))
    for wrong in ({"fc_weight": nd.ones((3, 2))}, {"stray": nd.ones((1,))}):
        with pytest.raises(ValueError, match=next(iter(wrong))):
            executor.copy_params_from({"fc_bias": nd.ones((2,)), **wrong})
    assert_array_equal(executor.arg_dict["fc_bias"].asnumpy(), 0)
    executor.copy_params_from({"fc_bias": nd.ones((2,), dtype="int32"), "stray": nd.ones((1,))}, None, True)
    assert_array_equal(executor.forward()[0].asnumpy(), 1)


def test_bad_bindings_are_refused():
    one = nd.ones((2,))
    for arguments, message in [
        ({"args": {"x": one}}, "args lacks 'w'"),
        ({"args": [one]}, "one for each of 'x', 'w'"),
        ({"args": [one, nd.ones((3,))]}, "equal shapes"),
        ({"args": [one, one], "args_grad": {"x": nd.ones((3,))}}, "gradient array of 'x'"),
        ({"args": [one, one], "grad_req": "wirte"}, "use 'write'"),
    ]:
        with pytest.raises(mx.MXNetError, match=message):
            (x * w).bind(cpu, **arguments)
    with pytest.raises(mx.MXNetError, match="same memory"):
        (x * w).bind(cpu, [one, one], {"x": one}).forward(is_train=True)
    with pytest.raises(mx.MXNetError, match="no input named 'data'"):
        dense.simple_bind(cpu, data=(4, 3))
    with pytest.raises(ValueError, match=r"bound with shape \(4, 3\)"):
        dense.simple_bind(cpu, x=(4, 3)).forward(x=nd.ones((3,)))


def test_a_monitor_sees_inner_layers_and_states_move_once():
    executor, seen = sym.BatchNorm(dense, momentum=0.5, name="bn").simple_bind(cpu, x=(4, 3)), {}
    executor.set_monitor_callback(lambda name, array: seen.update({name: array.asnumpy()}))
    executor.forward(is_train=True, fc_bias=nd.array([2, 4]))
    assert list(seen) == ["fc_output", "bn_output"]
    assert_array_equal(seen["fc_output"], [[2, 4]] * 4)
    assert_array_equal(executor.aux_dict["bn_moving_mean"].asnumpy(), [1, 2])


def test_binding_compiles_nothing_and_programs_are_reused(monkeypatch):
    lowered, lower = [], lowering.lower
    monkeypatch.setattr(lowering, "lower", lambda *arguments: lowered.append(1) or lower(*arguments))
    net = sym.FullyConnected(sym.var("reused"), num_hidden=2, name="fc")
    executor = net.simple_bind(cpu, "null", reused=(8, 3))
    assert not lowered
    executor.forward()
    executor.reshape(reused=(5, 3)).forward()
    so_far = len(lowered)
    other = randomized(sym.load_json(net.tojson()).simple_bind(cpu, "null", reused=(7, 3)))
    assert_allclose(other.forward()[0].asnumpy(), dense_by_numpy(other), 1e-5)
    assert len(lowered) == so_far


def test_arrays_are_freed_with_their_executor():
    gc.disable()
    try:
        executor = dense.simple_bind(cpu, x=(4, 3))
        executor.forward()
        array = weakref.ref(executor.arg_dict["x"])
        del executor
        assert array() is None
    finally:
        gc.enable()


def test_eval_and_debug_str():
    assert_array_equal((x * w).eval(x=nd.array([2]), w=nd.array([3]))[0].asnumpy(), [6])
    assert "fc" in dense.simple_bind(cpu, x=(4, 3)).debug_str()
