"""Signatures for editors and type checkers. Generated: `python -m graphc._ops.manual`."""

# ruff: noqa
# fmt: off
import typing as _t

from numpy.typing import DTypeLike as _DType

from graphc.symbol import Symbol as _Symbol

def Activation(
    data: _Symbol | None = None, act_type: _t.Literal['relu', 'sigmoid', 'softrelu', 'softsign', 'tanh'] | None = None,
    name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any | None = None, **kwargs: _t.Any,
) -> _Symbol:
    """Apply `act_type` to each element. softrelu is `log(1 + exp(x))` and softsign is `x / (1 + abs(x))`.

    Inputs: `data`.

    - `act_type`: one of 'relu', 'sigmoid', 'softrelu', 'softsign', 'tanh'; required
    """

def BatchNorm(
    data: _Symbol | None = None, gamma: _Symbol | None = None, beta: _Symbol | None = None,
    moving_mean: _Symbol | None = None, moving_var: _Symbol | None = None, eps: float = 0.001, momentum: float = 0.9,
    fix_gamma: bool = True, use_global_stats: bool = False, output_mean_var: bool = False, axis: int = 1,
    cudnn_off: bool = False, min_calib_range: float | None = None, max_calib_range: float | None = None,
    name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any | None = None, **kwargs: _t.Any,
) -> _Symbol:
    """`(data - mean) / sqrt(variance + eps) * gamma + beta`, for each channel along `axis`.

    A training forward uses the batch's mean and biased variance, and moves the auxiliary states towards them:
    `moving = moving * momentum + batch * (1 - momentum)`. Inference, and `use_global_stats`, use the states instead.
    `fix_gamma`, the default, takes `gamma` as 1 whatever it holds. `output_mean_var` adds two outputs that pass no
    gradient: the mean, and `1 / sqrt(variance + eps)`. With float16 data all other slots are float32. `cudnn_off` and
    the calibration ranges have no effect.

    Inputs: `data`, `gamma` (learned), `beta` (learned), `moving_mean` (auxiliary state), `moving_var` (auxiliary state).

    - `eps`: float; default `0.001`
    - `momentum`: float; default `0.9`
    - `fix_gamma`: bool; default `True`
    - `use_global_stats`: bool; default `False`
    - `output_mean_var`: bool; default `False`
    - `axis`: int; default `1`
    - `cudnn_off`: bool; default `False`
    - `min_calib_range`: float or None; default `None`
    - `max_calib_range`: float or None; default `None`
    """

def BlockGrad(
    data: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None,
    out: _t.Any | None = None, **kwargs: _t.Any,
) -> _Symbol:
    """The input, through which no gradient passes.

    Inputs: `data`.
    """

def Cast(
    data: _Symbol | None = None, dtype: _DType | None = None, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any | None = None, **kwargs: _t.Any,
) -> _Symbol:
    """Convert to another dtype. A float becomes an integer by truncation.

    Inputs: `data`.

    - `dtype`: one of 'float16', 'float32', 'float64', 'int8', 'int32', 'int64', 'uint8', 'bool'; required
    """

def Concat(
    *data: _Symbol, num_args: int | None = None, dim: int = 1, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any | None = None, **kwargs: _t.Any,
) -> _Symbol:
    """Join the inputs along axis `dim`. Their other extents must be equal.

    Inputs: `*data`.

    - `num_args`: int (from 1 to 100000); counted for you
    - `dim`: int; default `1`
    """

def Convolution(
    data: _Symbol | None = None, weight: _Symbol | None = None, bias: _Symbol | None = None,
    kernel: _t.Sequence[int] | int | None = None, stride: _t.Sequence[int] | int = (),
    dilate: _t.Sequence[int] | int = (), pad: _t.Sequence[int] | int = (), num_filter: int | None = None,
    num_group: int = 1, workspace: int = 1024, no_bias: bool = False,
    cudnn_tune: _t.Literal['fastest', 'limited_workspace', 'off'] | None = None, cudnn_off: bool = False,
    layout: _t.Literal['NCW', 'NCHW', 'NCDHW', 'NHWC', 'NDHWC'] | None = None, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any | None = None, **kwargs: _t.Any,
) -> _Symbol:
    """Cross-correlate 1-d, 2-d or 3-d data with `num_filter` learned filters, and add a bias.

    Data is (batch, channels, *spatial) and `weight` is (num_filter, channels / num_group, *kernel). In the layouts
    NHWC and NDHWC both have their channels last. `stride`, `dilate` and `pad` have an entry for each axis of
    `kernel`, and default to 1, 1 and 0. An output extent is `(n + 2 * pad - dilate * (kernel - 1) - 1) // stride + 1`.
    `workspace`, `cudnn_tune` and `cudnn_off` have no effect.

    Inputs: `data`, `weight` (learned), `bias` (learned).

    - `kernel`: tuple of int (at least 1); required
    - `stride`: tuple of int (at least 1); default `()`
    - `dilate`: tuple of int (at least 1); default `()`
    - `pad`: tuple of int (at least 0); default `()`
    - `num_filter`: int (at least 1); required
    - `num_group`: int (at least 1); default `1`
    - `workspace`: int (at least 0); default `1024`
    - `no_bias`: bool; default `False`
    - `cudnn_tune`: one of 'fastest', 'limited_workspace', 'off' or None; default `None`
    - `cudnn_off`: bool; default `False`
    - `layout`: one of 'NCW', 'NCHW', 'NCDHW', 'NHWC', 'NDHWC' or None; default `None`
    """

def Dropout(
    data: _Symbol | None = None, p: float = 0.5, mode: _t.Literal['always', 'training'] = 'training',
    axes: _t.Sequence[int] | int = (), cudnn_off: bool | None = False, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any | None = None, **kwargs: _t.Any,
) -> _Symbol:
    """In training, zero each element with probability `p` and scale the rest by `1 / (1 - p)`.

    `mode="always"` does so in inference too. One draw is shared along each of `axes`. `cudnn_off` has no effect.

    Inputs: `data`.

    - `p`: float (from 0 to 1); default `0.5`
    - `mode`: one of 'always', 'training'; default `'training'`
    - `axes`: tuple of int; default `()`
    - `cudnn_off`: bool or None; default `False`
    """

def ElementWiseSum(
    *args: _Symbol, num_args: int | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None,
    out: _t.Any | None = None, **kwargs: _t.Any,
) -> _Symbol:
    """The sum of any number of inputs of one shape.

    Inputs: `*args`.

    - `num_args`: int (from 1 to 100000); counted for you
    """

def Flatten(
    data: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None,
    out: _t.Any | None = None, **kwargs: _t.Any,
) -> _Symbol:
    """Keep the first axis and merge all others into a second.

    Inputs: `data`.
    """

def FullyConnected(
    data: _Symbol | None = None, weight: _Symbol | None = None, bias: _Symbol | None = None,
    num_hidden: int | None = None, no_bias: bool = False, flatten: bool = True, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any | None = None, **kwargs: _t.Any,
) -> _Symbol:
    """`data @ weight.T + bias`, where `weight` is (num_hidden, features).

    With `flatten`, all axes after the first are features and the output is (batch, num_hidden). Without it only the
    last axis is, and the others are kept.

    Inputs: `data`, `weight` (learned), `bias` (learned).

    - `num_hidden`: int (at least 1); required
    - `no_bias`: bool; default `False`
    - `flatten`: bool; default `True`
    """

def LeakyReLU(
    data: _Symbol | None = None, gamma: _Symbol | None = None,
    act_type: _t.Literal['elu', 'gelu', 'leaky', 'prelu', 'rrelu', 'selu'] = 'leaky', slope: float = 0.25,
    lower_bound: float = 0.125, upper_bound: float = 0.334, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any | None = None, **kwargs: _t.Any,
) -> _Symbol:
    """Relatives of ReLU that let negative inputs through.

    For `x <= 0`, leaky gives `slope * x`, elu `slope * (exp(x) - 1)`, and prelu `gamma * x`, where `gamma` is learned:
    one number for each channel (axis 1), one in all, or a tensor that broadcasts. rrelu draws each slope between
    `lower_bound` and `upper_bound` in training, takes their mean otherwise, and gives the slopes as a second output.
    selu is the self-normalizing elu, and gelu is `x` times the normal distribution function of `x`.

    Inputs: `data`, `gamma` (learned).

    - `act_type`: one of 'elu', 'gelu', 'leaky', 'prelu', 'rrelu', 'selu'; default `'leaky'`
    - `slope`: float; default `0.25`
    - `lower_bound`: float; default `0.125`
    - `upper_bound`: float; default `0.334`
    """

def LinearRegressionOutput(
    data: _Symbol | None = None, label: _Symbol | None = None, grad_scale: float = 1.0, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any | None = None, **kwargs: _t.Any,
) -> _Symbol:
    """Output `data`, and send back `(data - label) * grad_scale`, divided by the size of one sample.

    Inputs: `data`, `label`.

    - `grad_scale`: float; default `1.0`
    """

def LogisticRegressionOutput(
    data: _Symbol | None = None, label: _Symbol | None = None, grad_scale: float = 1.0, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any | None = None, **kwargs: _t.Any,
) -> _Symbol:
    """Output `sigmoid(data)`, and send back `(output - label) * grad_scale`, divided by the size of one sample.

    Inputs: `data`, `label`.

    - `grad_scale`: float; default `1.0`
    """

def MAERegressionOutput(
    data: _Symbol | None = None, label: _Symbol | None = None, grad_scale: float = 1.0, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any | None = None, **kwargs: _t.Any,
) -> _Symbol:
    """Output `data`, and send back `grad_scale` over the size of one sample, negated unless `data > label`.

    Inputs: `data`, `label`.

    - `grad_scale`: float; default `1.0`
    """

def MakeLoss(
    data: _Symbol | None = None, grad_scale: float = 1.0, valid_thresh: float = 0.0,
    normalization: _t.Literal['batch', 'null', 'valid'] = 'null', name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any | None = None, **kwargs: _t.Any,
) -> _Symbol:
    """Output `data` and treat it as the loss: each element's gradient is `grad_scale`, whatever the head gradient.

    `normalization` divides that by the number of elements above `valid_thresh` ("valid"), or by the product of all
    extents but the last ("batch"), which is the batch size only for 2-d data.

    Inputs: `data`.

    - `grad_scale`: float; default `1.0`
    - `valid_thresh`: float; default `0.0`
    - `normalization`: one of 'batch', 'null', 'valid'; default `'null'`
    """

def Pooling(
    data: _Symbol | None = None, kernel: _t.Sequence[int] | int = (),
    pool_type: _t.Literal['avg', 'lp', 'max', 'sum'] = 'max', global_pool: bool = False, cudnn_off: bool = False,
    pooling_convention: _t.Literal['full', 'same', 'valid'] = 'valid', stride: _t.Sequence[int] | int = (),
    pad: _t.Sequence[int] | int = (), p_value: int | None = None, count_include_pad: bool | None = None,
    layout: _t.Literal['NCW', 'NCHW', 'NCDHW', 'NWC', 'NHWC', 'NDHWC'] | None = None, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any | None = None, **kwargs: _t.Any,
) -> _Symbol:
    """Reduce each window of 1-d, 2-d or 3-d data to its maximum, mean, sum or `p_value`-norm.

    `stride` defaults to 1, not to the kernel. `pooling_convention` rounds the output extent,
    `(n + 2 * pad - kernel) / stride + 1`, down ("valid") or up ("full"). "same", for 1-d maxima without padding, gives
    `n / stride` rounded up. Padding never wins a maximum, and counts towards a mean unless `count_include_pad` is
    False. The first maximum of a window gets its gradient. `global_pool` makes each whole image one window, whatever
    `kernel`, `stride` and `pad` say. `cudnn_off` has no effect.

    Inputs: `data`.

    - `kernel`: tuple of int (at least 0); default `()`
    - `pool_type`: one of 'avg', 'lp', 'max', 'sum'; default `'max'`
    - `global_pool`: bool; default `False`
    - `cudnn_off`: bool; default `False`
    - `pooling_convention`: one of 'full', 'same', 'valid'; default `'valid'`
    - `stride`: tuple of int (at least 0); default `()`
    - `pad`: tuple of int (at least 0); default `()`
    - `p_value`: int (from 1 to 3) or None; default `None`
    - `count_include_pad`: bool or None; default `None`
    - `layout`: one of 'NCW', 'NCHW', 'NCDHW', 'NWC', 'NHWC', 'NDHWC' or None; default `None`
    """

def Reshape(
    data: _Symbol | None = None, shape: _t.Sequence[int] | int = (), reverse: bool = False,
    target_shape: _t.Sequence[int] | int = (), keep_highest: bool = False, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any | None = None, **kwargs: _t.Any,
) -> _Symbol:
    """Give the elements another shape. Besides extents, `shape` may hold codes, which use up the input's axes in order.

    0 copies an axis, -1 takes what size is left, -2 copies all remaining axes, -3 merges two axes, and -4 splits one
    into the next two entries, one of which may be -1. `reverse` works from the last axis instead. `target_shape` is the
    old spelling: 0 takes what is left, and `keep_highest` copies the first axis.

    Inputs: `data`.

    - `shape`: tuple of int (at least -4); default `()`
    - `reverse`: bool; default `False`
    - `target_shape`: tuple of int (at least 0); default `()`
    - `keep_highest`: bool; default `False`
    """

def SliceChannel(
    data: _Symbol | None = None, num_outputs: int | None = None, axis: int = 1, squeeze_axis: bool = False,
    name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any | None = None, **kwargs: _t.Any,
) -> _Symbol:
    """Cut `axis` into `num_outputs` equal parts. `squeeze_axis` removes the axis from parts whose extent on it is 1.

    Inputs: `data`.

    - `num_outputs`: int (from 1 to 100000); required
    - `axis`: int; default `1`
    - `squeeze_axis`: bool; default `False`
    """

def Softmax(
    data: _Symbol | None = None, label: _Symbol | None = None, grad_scale: float = 1.0, ignore_label: float = -1.0,
    multi_output: bool = False, use_ignore: bool = False, preserve_shape: bool = False,
    normalization: _t.Literal['batch', 'null', 'valid'] = 'null', out_grad: bool = False, smooth_alpha: float = 0.0,
    name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any | None = None, **kwargs: _t.Any,
) -> _Symbol:
    """Output a softmax, and send back the gradient of its cross-entropy: `(output - one_hot(label)) * grad_scale`.

    The classes lie along axis 1 with `multi_output`, along the last axis with `preserve_shape`, and otherwise over all
    axes but the first. `label` holds class numbers. With `use_ignore`, those equal to `ignore_label` send no gradient.
    `normalization` divides by the number of labels ("batch"), by the number that are not `ignore_label` ("valid"), or
    by nothing ("null"), except that `multi_output` then still divides by the number of labels in one sample.
    `smooth_alpha` moves that share of the target to the other classes; as in MXNet, not with `multi_output`.

    A label of the data's own shape holds probabilities, and then only `grad_scale` applies. The head gradient is
    ignored, unless `out_grad` multiplies it in.

    Inputs: `data`, `label`.

    - `grad_scale`: float; default `1.0`
    - `ignore_label`: float; default `-1.0`
    - `multi_output`: bool; default `False`
    - `use_ignore`: bool; default `False`
    - `preserve_shape`: bool; default `False`
    - `normalization`: one of 'batch', 'null', 'valid'; default `'null'`
    - `out_grad`: bool; default `False`
    - `smooth_alpha`: float (from 0 to 1); default `0.0`
    """

SoftmaxOutput = Softmax

def abs(
    data: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None,
    out: _t.Any | None = None, **kwargs: _t.Any,
) -> _Symbol:
    """The magnitude of each element. The gradient at 0 is 0.

    Inputs: `data`.
    """

add_n = ElementWiseSum

def argmax(
    data: _Symbol | None = None, axis: int | None = None, keepdims: bool = False, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any | None = None, **kwargs: _t.Any,
) -> _Symbol:
    """The index of the first maximum along `axis`, or in the flattened data. It has the data's dtype.

    Inputs: `data`.

    - `axis`: int or None; default `None`
    - `keepdims`: bool; default `False`
    """

def argmin(
    data: _Symbol | None = None, axis: int | None = None, keepdims: bool = False, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any | None = None, **kwargs: _t.Any,
) -> _Symbol:
    """The index of the first minimum along `axis`, or in the flattened data. It has the data's dtype.

    Inputs: `data`.

    - `axis`: int or None; default `None`
    - `keepdims`: bool; default `False`
    """

def broadcast_add(
    lhs: _Symbol | None = None, rhs: _Symbol | None = None, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any | None = None, **kwargs: _t.Any,
) -> _Symbol:
    """`lhs + rhs`. The shapes broadcast.

    Inputs: `lhs`, `rhs`.
    """

def broadcast_div(
    lhs: _Symbol | None = None, rhs: _Symbol | None = None, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any | None = None, **kwargs: _t.Any,
) -> _Symbol:
    """`lhs / rhs`. Integers truncate, and give 0 for a divisor of 0. The shapes broadcast.

    Inputs: `lhs`, `rhs`.
    """

def broadcast_equal(
    lhs: _Symbol | None = None, rhs: _Symbol | None = None, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any | None = None, **kwargs: _t.Any,
) -> _Symbol:
    """1 where `lhs == rhs` and 0 elsewhere, in the input's dtype. The shapes broadcast.

    Inputs: `lhs`, `rhs`.
    """

def broadcast_greater(
    lhs: _Symbol | None = None, rhs: _Symbol | None = None, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any | None = None, **kwargs: _t.Any,
) -> _Symbol:
    """1 where `lhs > rhs` and 0 elsewhere, in the input's dtype. The shapes broadcast.

    Inputs: `lhs`, `rhs`.
    """

def broadcast_greater_equal(
    lhs: _Symbol | None = None, rhs: _Symbol | None = None, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any | None = None, **kwargs: _t.Any,
) -> _Symbol:
    """1 where `lhs >= rhs` and 0 elsewhere, in the input's dtype. The shapes broadcast.

    Inputs: `lhs`, `rhs`.
    """

def broadcast_lesser(
    lhs: _Symbol | None = None, rhs: _Symbol | None = None, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any | None = None, **kwargs: _t.Any,
) -> _Symbol:
    """1 where `lhs < rhs` and 0 elsewhere, in the input's dtype. The shapes broadcast.

    Inputs: `lhs`, `rhs`.
    """

def broadcast_lesser_equal(
    lhs: _Symbol | None = None, rhs: _Symbol | None = None, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any | None = None, **kwargs: _t.Any,
) -> _Symbol:
    """1 where `lhs <= rhs` and 0 elsewhere, in the input's dtype. The shapes broadcast.

    Inputs: `lhs`, `rhs`.
    """

def broadcast_maximum(
    lhs: _Symbol | None = None, rhs: _Symbol | None = None, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any | None = None, **kwargs: _t.Any,
) -> _Symbol:
    """The larger of `lhs` and `rhs`. At a tie the first gets the gradient. The shapes broadcast.

    Inputs: `lhs`, `rhs`.
    """

def broadcast_minimum(
    lhs: _Symbol | None = None, rhs: _Symbol | None = None, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any | None = None, **kwargs: _t.Any,
) -> _Symbol:
    """The smaller of `lhs` and `rhs`. At a tie the first gets the gradient. The shapes broadcast.

    Inputs: `lhs`, `rhs`.
    """

def broadcast_minus(
    lhs: _Symbol | None = None, rhs: _Symbol | None = None, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any | None = None, **kwargs: _t.Any,
) -> _Symbol:
    """`lhs - rhs`. The shapes broadcast.

    Inputs: `lhs`, `rhs`.
    """

def broadcast_mod(
    lhs: _Symbol | None = None, rhs: _Symbol | None = None, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any | None = None, **kwargs: _t.Any,
) -> _Symbol:
    """`lhs % rhs`, with the divisor's sign, and 0 for a divisor of 0. The shapes broadcast.

    Inputs: `lhs`, `rhs`.
    """

def broadcast_mul(
    lhs: _Symbol | None = None, rhs: _Symbol | None = None, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any | None = None, **kwargs: _t.Any,
) -> _Symbol:
    """`lhs * rhs`. The shapes broadcast.

    Inputs: `lhs`, `rhs`.
    """

def broadcast_not_equal(
    lhs: _Symbol | None = None, rhs: _Symbol | None = None, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any | None = None, **kwargs: _t.Any,
) -> _Symbol:
    """1 where `lhs != rhs` and 0 elsewhere, in the input's dtype. The shapes broadcast.

    Inputs: `lhs`, `rhs`.
    """

broadcast_plus = broadcast_add

def broadcast_power(
    lhs: _Symbol | None = None, rhs: _Symbol | None = None, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any | None = None, **kwargs: _t.Any,
) -> _Symbol:
    """`lhs ** rhs`. The shapes broadcast.

    Inputs: `lhs`, `rhs`.
    """

broadcast_sub = broadcast_minus

cast = Cast

def clip(
    data: _Symbol | None = None, a_min: float | None = None, a_max: float | None = None, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any | None = None, **kwargs: _t.Any,
) -> _Symbol:
    """Limit each element to the range from `a_min` to `a_max`. The gradient passes inside it, and at its ends.

    Inputs: `data`.

    - `a_min`: float; required
    - `a_max`: float; required
    """

concat = Concat

def crop(
    data: _Symbol | None = None, begin: _t.Sequence[int | None] | int | None = None,
    end: _t.Sequence[int | None] | int | None = None, step: _t.Sequence[int | None] | int = (),
    name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any | None = None, **kwargs: _t.Any,
) -> _Symbol:
    """`data[begin[0]:end[0]:step[0], begin[1]:end[1]:step[1], ...]`, by Python's rules. Further axes are kept whole.

    Inputs: `data`.

    - `begin`: tuple of (int or None); required
    - `end`: tuple of (int or None); required
    - `step`: tuple of (int or None); default `()`
    """

def dot(
    lhs: _Symbol | None = None, rhs: _Symbol | None = None, transpose_a: bool = False, transpose_b: bool = False,
    forward_stype: _t.Literal['default'] | None = None, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any | None = None, **kwargs: _t.Any,
) -> _Symbol:
    """Sum products over the last axis of `lhs` and the first of `rhs`; for matrices, their product.

    `transpose_a` takes the first axis of `lhs` instead, and `transpose_b` the last of `rhs`. Two vectors give shape
    (1,).

    Inputs: `lhs`, `rhs`.

    - `transpose_a`: bool; default `False`
    - `transpose_b`: bool; default `False`
    - `forward_stype`: one of 'default' or None; default `None`
    """

def elemwise_add(
    lhs: _Symbol | None = None, rhs: _Symbol | None = None, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any | None = None, **kwargs: _t.Any,
) -> _Symbol:
    """`lhs + rhs`. The shapes must be equal.

    Inputs: `lhs`, `rhs`.
    """

def elemwise_div(
    lhs: _Symbol | None = None, rhs: _Symbol | None = None, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any | None = None, **kwargs: _t.Any,
) -> _Symbol:
    """`lhs / rhs`. Integers truncate, and give 0 for a divisor of 0. The shapes must be equal.

    Inputs: `lhs`, `rhs`.
    """

def elemwise_mul(
    lhs: _Symbol | None = None, rhs: _Symbol | None = None, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any | None = None, **kwargs: _t.Any,
) -> _Symbol:
    """`lhs * rhs`. The shapes must be equal.

    Inputs: `lhs`, `rhs`.
    """

def elemwise_sub(
    lhs: _Symbol | None = None, rhs: _Symbol | None = None, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any | None = None, **kwargs: _t.Any,
) -> _Symbol:
    """`lhs - rhs`. The shapes must be equal.

    Inputs: `lhs`, `rhs`.
    """

def exp(
    data: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None,
    out: _t.Any | None = None, **kwargs: _t.Any,
) -> _Symbol:
    """e to the power of each element.

    Inputs: `data`.
    """

def expand_dims(
    data: _Symbol | None = None, axis: int | None = None, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any | None = None, **kwargs: _t.Any,
) -> _Symbol:
    """Insert an axis of extent 1, which becomes axis number `axis` of the result.

    Inputs: `data`.

    - `axis`: int; required
    """

flatten = Flatten

def identity(
    data: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None,
    out: _t.Any | None = None, **kwargs: _t.Any,
) -> _Symbol:
    """The input, unchanged.

    Inputs: `data`.
    """

def log(
    data: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None,
    out: _t.Any | None = None, **kwargs: _t.Any,
) -> _Symbol:
    """The natural logarithm of each element.

    Inputs: `data`.
    """

def log_softmax(
    data: _Symbol | None = None, axis: int = -1, temperature: float | None = None, dtype: _DType | None = None,
    use_length: bool | None = False, name: str | None = None, attr: _t.Mapping[str, str] | None = None,
    out: _t.Any | None = None, **kwargs: _t.Any,
) -> _Symbol:
    """The logarithm of `softmax`, without its underflow.

    Inputs: `data`.

    - `axis`: int; default `-1`
    - `temperature`: float or None; default `None`
    - `dtype`: one of 'float16', 'float32', 'float64' or None; default `None`
    - `use_length`: bool or None; default `False`
    """

def make_loss(
    data: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None,
    out: _t.Any | None = None, **kwargs: _t.Any,
) -> _Symbol:
    """Output `data` and treat it as the loss: each element's gradient is 1, whatever the head gradient.

    Inputs: `data`.
    """

def max(
    data: _Symbol | None = None, axis: _t.Sequence[int] | int | None = None, keepdims: bool = False,
    exclude: bool = False, name: str | None = None, attr: _t.Mapping[str, str] | None = None,
    out: _t.Any | None = None, **kwargs: _t.Any,
) -> _Symbol:
    """The largest element. Every tie gets the whole gradient.

    It reduces over `axis`, over all other axes with `exclude`, and by default over all.
    `keepdims` leaves them with extent 1. A full reduction has shape (1,).

    Inputs: `data`.

    - `axis`: tuple of int or None; default `None`
    - `keepdims`: bool; default `False`
    - `exclude`: bool; default `False`
    """

max_axis = max

def mean(
    data: _Symbol | None = None, axis: _t.Sequence[int] | int | None = None, keepdims: bool = False,
    exclude: bool = False, name: str | None = None, attr: _t.Mapping[str, str] | None = None,
    out: _t.Any | None = None, **kwargs: _t.Any,
) -> _Symbol:
    """The mean, in the data's dtype, so that of integers is truncated.

    It reduces over `axis`, over all other axes with `exclude`, and by default over all.
    `keepdims` leaves them with extent 1. A full reduction has shape (1,).

    Inputs: `data`.

    - `axis`: tuple of int or None; default `None`
    - `keepdims`: bool; default `False`
    - `exclude`: bool; default `False`
    """

def min(
    data: _Symbol | None = None, axis: _t.Sequence[int] | int | None = None, keepdims: bool = False,
    exclude: bool = False, name: str | None = None, attr: _t.Mapping[str, str] | None = None,
    out: _t.Any | None = None, **kwargs: _t.Any,
) -> _Symbol:
    """The smallest element. Every tie gets the whole gradient.

    It reduces over `axis`, over all other axes with `exclude`, and by default over all.
    `keepdims` leaves them with extent 1. A full reduction has shape (1,).

    Inputs: `data`.

    - `axis`: tuple of int or None; default `None`
    - `keepdims`: bool; default `False`
    - `exclude`: bool; default `False`
    """

min_axis = min

def negative(
    data: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None,
    out: _t.Any | None = None, **kwargs: _t.Any,
) -> _Symbol:
    """`-x` for each element.

    Inputs: `data`.
    """

def ones_like(
    data: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None,
    out: _t.Any | None = None, **kwargs: _t.Any,
) -> _Symbol:
    """Ones with the input's shape and dtype.

    Inputs: `data`.
    """

def relu(
    data: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None,
    out: _t.Any | None = None, **kwargs: _t.Any,
) -> _Symbol:
    """`max(x, 0)` for each element. NaN stays NaN.

    Inputs: `data`.
    """

reshape = Reshape

def sigmoid(
    data: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None,
    out: _t.Any | None = None, **kwargs: _t.Any,
) -> _Symbol:
    """`1 / (1 + exp(-x))` for each element.

    Inputs: `data`.
    """

slice = crop

def slice_axis(
    data: _Symbol | None = None, axis: int | None = None, begin: int | None = None, end: int | None = None,
    name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any | None = None, **kwargs: _t.Any,
) -> _Symbol:
    """The elements from `begin` up to `end` along `axis`. Negative ones count from the end, and None is the end.

    Inputs: `data`.

    - `axis`: int; required
    - `begin`: int; required
    - `end`: int or None; required
    """

def softmax(
    data: _Symbol | None = None, length: _Symbol | None = None, axis: int = -1, temperature: float | None = None,
    dtype: _DType | None = None, use_length: bool | None = False, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any | None = None, **kwargs: _t.Any,
) -> _Symbol:
    """`exp(x / temperature)`, scaled to sum to 1 along `axis`. `dtype` is the output's.

    With `use_length`, `length` has the data's shape without `axis`. Only that many leading elements of each row take
    part, and the others come out as 0.

    Inputs: `data`, `length`.

    - `axis`: int; default `-1`
    - `temperature`: float or None; default `None`
    - `dtype`: one of 'float16', 'float32', 'float64' or None; default `None`
    - `use_length`: bool or None; default `False`
    """

split = SliceChannel

def sqrt(
    data: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None,
    out: _t.Any | None = None, **kwargs: _t.Any,
) -> _Symbol:
    """The square root of each element.

    Inputs: `data`.
    """

def square(
    data: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None,
    out: _t.Any | None = None, **kwargs: _t.Any,
) -> _Symbol:
    """`x * x` for each element.

    Inputs: `data`.
    """

def squeeze(
    data: _Symbol | None = None, axis: _t.Sequence[int] | int | None = None, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any | None = None, **kwargs: _t.Any,
) -> _Symbol:
    """Remove the axes in `axis`, which must have extent 1, or else all such axes. One axis always remains.

    Inputs: `data`.

    - `axis`: tuple of int or None; default `None`
    """

stop_gradient = BlockGrad

def sum(
    data: _Symbol | None = None, axis: _t.Sequence[int] | int | None = None, keepdims: bool = False,
    exclude: bool = False, name: str | None = None, attr: _t.Mapping[str, str] | None = None,
    out: _t.Any | None = None, **kwargs: _t.Any,
) -> _Symbol:
    """The sum, in the data's dtype. float16 is accumulated in float32.

    It reduces over `axis`, over all other axes with `exclude`, and by default over all.
    `keepdims` leaves them with extent 1. A full reduction has shape (1,).

    Inputs: `data`.

    - `axis`: tuple of int or None; default `None`
    - `keepdims`: bool; default `False`
    - `exclude`: bool; default `False`
    """

sum_axis = sum

def tanh(
    data: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None,
    out: _t.Any | None = None, **kwargs: _t.Any,
) -> _Symbol:
    """The hyperbolic tangent of each element.

    Inputs: `data`.
    """

def transpose(
    data: _Symbol | None = None, axes: _t.Sequence[int] | int = (), name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any | None = None, **kwargs: _t.Any,
) -> _Symbol:
    """Reorder the axes: axis `i` of the result is axis `axes[i]` of the data. By default they are reversed.

    Inputs: `data`.

    - `axes`: tuple of int; default `()`
    """

def zeros_like(
    data: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None,
    out: _t.Any | None = None, **kwargs: _t.Any,
) -> _Symbol:
    """Zeros with the input's shape and dtype.

    Inputs: `data`.
    """
