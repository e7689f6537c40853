"""The faults and gaps of MXNet 1.9.1 that compare_with_mxnet.py meets. docs/migrating.md lists each of them."""

from collections.abc import Callable
from typing import Any, NamedTuple

RUNNING = "running at all"
"""A case with such a fault is not given to MXNet, which would raise or crash."""
BACKWARD = "MXNet's error in backward"


class Fault(NamedTuple):
    operators: str
    spoils: tuple[str, ...]
    """The beginnings of the names of the results that it excuses."""
    description: str
    applies: Callable[[Any], Any] = lambda case: True


def _stretches(case: Any, key: str) -> bool:
    return max(case.attrs[key]) > 1


FAULTS = [
    Fault("_contrib_count_sketch _contrib_fft _contrib_ifft", (RUNNING,), "it runs only on a GPU"),
    Fault("_contrib_BatchNormWithReLU", (RUNNING,), "it crashes without oneDNN"),
    Fault("_contrib_quantize_asym", (RUNNING,), "it crashes"),
    Fault("_square_sum _contrib_group_adagrad_update", (RUNNING,), "it takes only sparse arrays"),
    Fault("_sparse_retain _sparse_adagrad_update _contrib_getnnz", (RUNNING,), "it takes only sparse arrays"),
    Fault("Deconvolution", (RUNNING,), "3-d needs oneDNN", lambda case: len(case.attrs["kernel"]) == 3),
    Fault("_scatter_set_nd fill_element_0index _zeros_without_dtype", (RUNNING,), "it cannot run in a graph"),
    Fault(
        "RNN",
        (RUNNING,),
        "state clipping and sequence lengths need a GPU",
        lambda case: case.attrs.keys() & {"lstm_state_clip_min", "use_sequence_length"},
    ),
    Fault(
        "LRN",
        (RUNNING,),
        "it refuses a window wider than the channels",
        lambda c: c.attrs["nsize"] > c.inputs[0].shape[1],
    ),
    Fault(
        "softmax",
        (RUNNING,),
        "with use_length, its shape rule raises on an axis below -1",
        lambda case: "use_length" in case.attrs and case.attrs["axis"] < -1,
    ),
    Fault("cumsum", (RUNNING,), "it raises on a negative axis", lambda case: case.attrs.get("axis", 0) < 0),
    Fault("im2col col2im", (RUNNING,), "it fails unless the window is 2-d", lambda c: len(c.attrs["kernel"]) != 2),
    Fault("Pooling", (RUNNING,), "its shape rule for 'same' raises", lambda c: c.attrs["pooling_convention"] == "same"),
    Fault(
        "khatri_rao batch_take argmax_channel _shuffle _contrib_RROIAlign _contrib_SparseEmbedding "
        "_contrib_ModulatedDeformableConvolution multi_sum_sq _slice_assign _slice_assign_scalar",
        (BACKWARD,),
        "it has no gradient on a CPU",
    ),
    Fault(
        "_image_to_tensor _image_flip_left_right _image_flip_top_bottom _image_resize",
        ("gradient", BACKWARD),
        "its gradient is a copy of the head gradient",
    ),
    Fault("_image_flip_left_right", ("output",), "it leaves the middle unwritten", lambda c: c.inputs[0].shape[1] % 2),
    Fault("_image_flip_top_bottom", ("output",), "it leaves the middle unwritten", lambda c: c.inputs[0].shape[0] % 2),
    Fault(
        "Deconvolution",
        ("output",),
        "it is wrong with both stride and dilation",
        lambda case: _stretches(case, "stride") and _stretches(case, "dilate"),
    ),
    Fault("LeakyReLU", ("gradient",), "SELU's gradient is wrong", lambda case: case.attrs["act_type"] == "selu"),
    Fault(
        "SoftmaxActivation",
        ("gradient",),
        "its gradient is wrong for instances of more than one axis",
        lambda case: case.attrs["mode"] == "instance" and case.inputs[0].ndim > 2,
    ),
    Fault("_contrib_box_decode", ("gradient",), "its gradient is zero"),
    Fault("_contrib_allclose", ("output",), "its result has no axes"),
    Fault(
        "_contrib_box_nms",
        ("gradient",),
        "its gradient ignores the change of format",
        lambda case: case.attrs.get("in_format", "corner") != case.attrs.get("out_format", "corner"),
    ),
    Fault(
        "_contrib_MultiBoxTarget",
        ("output 2",),
        "it ignores minimum_negative_samples",
        lambda case: case.attrs.get("minimum_negative_samples") and "negative_mining_ratio" in case.attrs,
    ),
    Fault("_adamw_update", ("state x1",), "it overwrites the gradient with the rescaled and clipped one"),
    Fault("mp_lamb_update_phase2", ("state x4",), "it leaves weight32 as it was"),
]


def excuse_for(case: Any, what: str) -> str | None:
    for fault in FAULTS:
        if case.name in fault.operators.split() and what.startswith(fault.spoils) and fault.applies(case):
            return f"{case.name}: {fault.description}"
    return None
