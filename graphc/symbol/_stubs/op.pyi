"""Signatures for editors and type checkers. Generated: `python -m graphc._ops.manual`."""

# ruff: noqa
# fmt: off
import typing as _t

from numpy.typing import DTypeLike as _DType

from graphc.symbol import Symbol as _Symbol

def Activation(
    data: _Symbol | None = None, act_type: _t.Literal['relu', 'sigmoid', 'softrelu', 'softsign', 'tanh'] | None = None,
    name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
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
    name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """`(data - mean) / sqrt(variance + eps) * gamma + beta`, for each channel along `axis`.

    A training forward uses the batch's mean and biased variance, and moves the auxiliary states towards them:
    `moving = moving * momentum + batch * (1 - momentum)`. Inference, and `use_global_stats`, use the states instead.
    `fix_gamma`, the default, takes `gamma` as 1 whatever it holds. `output_mean_var` adds two outputs that pass no
    gradient: the mean, and `1 / sqrt(variance + eps)`. With 16-bit data all other slots are float32. `cudnn_off` and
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

def BatchNorm_v1(
    data: _Symbol | None = None, gamma: _Symbol | None = None, beta: _Symbol | None = None, eps: float = 0.001,
    momentum: float = 0.9, fix_gamma: bool = True, use_global_stats: bool = False, output_mean_var: bool = False,
    name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """`BatchNorm` along axis 1, as early graphs spell it. Its third output is the variance itself.

    The states `moving_mean` and `moving_var` can be given by name only.

    Inputs: `data`, `gamma` (learned), `beta` (learned).

    - `eps`: float; default `0.001`
    - `momentum`: float; default `0.9`
    - `fix_gamma`: bool; default `True`
    - `use_global_stats`: bool; default `False`
    - `output_mean_var`: bool; default `False`
    """

def BilinearSampler(
    data: _Symbol | None = None, grid: _Symbol | None = None, cudnn_off: bool | None = None, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """Interpolate (batch, channels, height, width) data at the points of `grid`, which is (batch, 2, rows, columns).

    Its two channels are x and y, from -1 at the centre of the first pixel to 1 at that of the last. Zeros surround
    the image. `cudnn_off` has no effect.

    Inputs: `data`, `grid`.

    - `cudnn_off`: bool or None; default `None`
    """

def BlockGrad(
    data: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """The input, through which no gradient passes.

    Inputs: `data`.
    """

def CTCLoss(
    data: _Symbol | None = None, label: _Symbol | None = None, data_lengths: _Symbol | None = None,
    label_lengths: _Symbol | None = None, use_data_lengths: bool = False, use_label_lengths: bool = False,
    blank_label: _t.Literal['first', 'last'] = 'first', name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """The connectionist temporal classification loss of each sample, from (time, batch, alphabet) logits.

    `label` is (batch, n). With `blank_label="first"` the blank is class 0, and a 0 ends a shorter label. With "last"
    it is the last class, and -1 does. `use_label_lengths` takes the labels' lengths from `label_lengths` instead, and
    `use_data_lengths` takes each sample's number of steps from `data_lengths`.

    A label that cannot fit into its steps has a loss and a gradient of 0. A class or a length out of range gives NaN.

    Inputs: `data`, `label`, `data_lengths`, `label_lengths`.

    - `use_data_lengths`: bool; default `False`
    - `use_label_lengths`: bool; default `False`
    - `blank_label`: one of 'first', 'last'; default `'first'`
    """

def Cast(
    data: _Symbol | None = None, dtype: _DType | None = None, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """Convert to another dtype. A float becomes an integer by truncation.

    Inputs: `data`.

    - `dtype`: one of 'bfloat16', 'float16', 'float32', 'float64', 'int8', 'int32', 'int64', 'uint8', 'bool'; required
    """

def Concat(
    *data: _Symbol, num_args: int | None = None, dim: int = 1, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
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
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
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

def Convolution_v1(
    data: _Symbol | None = None, weight: _Symbol | None = None, bias: _Symbol | None = None,
    kernel: _t.Sequence[int] | int | None = None, stride: _t.Sequence[int] | int = (),
    dilate: _t.Sequence[int] | int = (), pad: _t.Sequence[int] | int = (), num_filter: int | None = None,
    num_group: int = 1, workspace: int = 1024, no_bias: bool = False,
    cudnn_tune: _t.Literal['fastest', 'limited_workspace', 'off'] | None = None, cudnn_off: bool = False,
    layout: _t.Literal['NCW', 'NCHW', 'NCDHW', 'NHWC', 'NDHWC'] | None = None, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """`Convolution`, under the name that some old graphs use.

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

def Correlation(
    data1: _Symbol | None = None, data2: _Symbol | None = None, kernel_size: int = 1, max_displacement: int = 1,
    stride1: int = 1, stride2: int = 1, pad_size: int = 0, is_multiply: bool = True, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """Compare each patch of `data1` with the nearby patches of `data2`, as in FlowNet.

    Both are (batch, channels, height, width), and are padded with `pad_size` zeros. Patches are `kernel_size` wide,
    which is odd, and lie `stride1` apart. The output has a channel for each displacement in y and x that is a multiple
    of `stride2` and at most `max_displacement`. It holds the mean, over the patch and all channels, of the products,
    or without `is_multiply` of the absolute differences.

    Inputs: `data1`, `data2`.

    - `kernel_size`: int (at least 1); default `1`
    - `max_displacement`: int (at least 0); default `1`
    - `stride1`: int (at least 1); default `1`
    - `stride2`: int (at least 1); default `1`
    - `pad_size`: int (at least 0); default `0`
    - `is_multiply`: bool; default `True`
    """

def Crop(
    *data: _Symbol, num_args: int | None = None, offset: _t.Sequence[int] | int = (0, 0),
    h_w: _t.Sequence[int] | int = (0, 0), center_crop: bool = False, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """Cut a rectangle out of (batch, channels, height, width) data.

    Its size is `h_w`, or the height and width of a second input. It starts at `offset`, which is (y, x), or with
    `center_crop` lies in the middle.

    Inputs: `*data`.

    - `num_args`: int (from 1 to 2); counted for you
    - `offset`: tuple of int (at least 0); default `(0, 0)`
    - `h_w`: tuple of int (at least 0); default `(0, 0)`
    - `center_crop`: bool; default `False`
    """

def Custom(
    *data: _Symbol, op_type: _t.Any = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None,
    out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """An operator written in Python, and registered as `op_type` with `mx.operator.register`.

    Give its inputs by position or by its own names for them. Other keywords go to its `CustomOpProp` as strings.

    Inputs: `*data`.

    - `op_type`: str; required
    """

def Deconvolution(
    data: _Symbol | None = None, weight: _Symbol | None = None, bias: _Symbol | None = None,
    kernel: _t.Sequence[int] | int | None = None, stride: _t.Sequence[int] | int = (),
    dilate: _t.Sequence[int] | int = (), pad: _t.Sequence[int] | int = (), adj: _t.Sequence[int] | int = (),
    target_shape: _t.Sequence[int] | int = (), num_filter: int | None = None, num_group: int = 1, workspace: int = 512,
    no_bias: bool = True, cudnn_tune: _t.Literal['fastest', 'limited_workspace', 'off'] | None = None,
    cudnn_off: bool = False, layout: _t.Literal['NCW', 'NCHW', 'NCDHW', 'NHWC', 'NDHWC'] | None = None,
    name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """The transpose of `Convolution`: each element adds a scaled copy of the filters to a larger output.

    Data is (batch, channels, *spatial) with 1 to 3 spatial axes, and `weight` is (channels, num_filter / num_group,
    *kernel). In the layouts NHWC and NDHWC both have their channels last. An output extent is
    `stride * (n - 1) + dilate * (kernel - 1) + 1 - 2 * pad + adj`, and `adj` must be below `stride`. A `target_shape`
    chooses `pad` and `adj` so that the output has those extents. There is no bias unless `no_bias` is False.
    `workspace`, `cudnn_tune` and `cudnn_off` have no effect.

    Inputs: `data`, `weight` (learned), `bias` (learned).

    - `kernel`: tuple of int (at least 1); required
    - `stride`: tuple of int (at least 1); default `()`
    - `dilate`: tuple of int (at least 1); default `()`
    - `pad`: tuple of int (at least 0); default `()`
    - `adj`: tuple of int (at least 0); default `()`
    - `target_shape`: tuple of int (at least 0); default `()`
    - `num_filter`: int (at least 1); required
    - `num_group`: int (at least 1); default `1`
    - `workspace`: int (at least 0); default `512`
    - `no_bias`: bool; default `True`
    - `cudnn_tune`: one of 'fastest', 'limited_workspace', 'off' or None; default `None`
    - `cudnn_off`: bool; default `False`
    - `layout`: one of 'NCW', 'NCHW', 'NCDHW', 'NHWC', 'NDHWC' or None; default `None`
    """

def Dropout(
    data: _Symbol | None = None, p: float = 0.5, mode: _t.Literal['always', 'training'] = 'training',
    axes: _t.Sequence[int] | int = (), cudnn_off: bool | None = False, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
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
    out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """The sum of any number of inputs of one shape.

    Inputs: `*args`.

    - `num_args`: int (from 1 to 100000); counted for you
    """

def Embedding(
    data: _Symbol | None = None, weight: _Symbol | None = None, input_dim: int | None = None,
    output_dim: int | None = None, dtype: _DType = 'float32', sparse_grad: bool = False, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """For each index in `data`, that row of `weight`, which has `input_dim` rows of `output_dim` numbers.

    Indices are clipped. `dtype` is that of the weight where nothing else decides it. With `sparse_grad`, the weight's
    gradient is row-sparse.

    Inputs: `data`, `weight` (learned).

    - `input_dim`: int (at least 1); required
    - `output_dim`: int (at least 1); required
    - `dtype`: one of 'float16', 'float32', 'float64', 'int8', 'int32', 'int64', 'uint8', 'bool'; default `'float32'`
    - `sparse_grad`: bool; default `False`
    """

def Flatten(
    data: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """Keep the first axis and merge all others into a second.

    Inputs: `data`.
    """

def FullyConnected(
    data: _Symbol | None = None, weight: _Symbol | None = None, bias: _Symbol | None = None,
    num_hidden: int | None = None, no_bias: bool = False, flatten: bool = True, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """`data @ weight.T + bias`, where `weight` is (num_hidden, features).

    With `flatten`, all axes after the first are features and the output is (batch, num_hidden). Without it only the
    last axis is, and the others are kept.

    Inputs: `data`, `weight` (learned), `bias` (learned).

    - `num_hidden`: int (at least 1); required
    - `no_bias`: bool; default `False`
    - `flatten`: bool; default `True`
    """

def GridGenerator(
    data: _Symbol | None = None, transform_type: _t.Literal['affine', 'warp'] | None = None,
    target_shape: _t.Sequence[int] | int = (0, 0), name: str | None = None, attr: _t.Mapping[str, str] | None = None,
    out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """Make the (batch, 2, height, width) grid that `BilinearSampler` takes.

    For "affine", `data` is (batch, 6): 2 x 3 matrices, which map each point (x, y, 1) of an even grid of
    `target_shape`, from -1 to 1. For "warp", `data` is (batch, 2, height, width): a shift in x and y, in pixels.

    Inputs: `data`.

    - `transform_type`: one of 'affine', 'warp'; required
    - `target_shape`: tuple of int (at least 0); default `(0, 0)`
    """

def GroupNorm(
    data: _Symbol | None = None, gamma: _Symbol | None = None, beta: _Symbol | None = None, num_groups: int = 1,
    eps: float = 1e-05, output_mean_var: bool = False, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """`(data - mean) / sqrt(variance + eps) * gamma + beta` for each of `num_groups` runs of channels in each sample.

    `data` is (batch, channels, *spatial); `gamma` and `beta` have one element for each group. `output_mean_var` adds
    two outputs of shape (batch, num_groups) that pass no gradient: the mean and `sqrt(variance + eps)`.

    Inputs: `data`, `gamma` (learned), `beta` (learned).

    - `num_groups`: int (at least 1); default `1`
    - `eps`: float; default `1e-05`
    - `output_mean_var`: bool; default `False`
    """

def IdentityAttachKLSparseReg(
    data: _Symbol | None = None, moving_avg: _Symbol | None = None, sparseness_target: float = 0.1,
    penalty: float = 0.001, momentum: float = 0.9, name: str | None = None, attr: _t.Mapping[str, str] | None = None,
    out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """Output `data`, the (batch, units) result of a sigmoid, and add a push towards sparseness to its gradient.

    Training keeps a moving average of each unit in `moving_avg`, with `momentum`. The push is `penalty` times the
    slope of the Kullback-Leibler divergence of that average from `sparseness_target`.

    Inputs: `data`, `moving_avg` (auxiliary state).

    - `sparseness_target`: float (from 0 to 1); default `0.1`
    - `penalty`: float; default `0.001`
    - `momentum`: float (from 0 to 1); default `0.9`
    """

def InstanceNorm(
    data: _Symbol | None = None, gamma: _Symbol | None = None, beta: _Symbol | None = None, eps: float = 0.001,
    name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """`(data - mean) / sqrt(variance + eps) * gamma + beta` for each channel of each sample.

    `data` is (batch, channels, *spatial); `gamma` and `beta` have one element for each channel.

    Inputs: `data`, `gamma` (learned), `beta` (learned).

    - `eps`: float; default `0.001`
    """

def L2Normalization(
    data: _Symbol | None = None, eps: float = 1e-10, mode: _t.Literal['channel', 'instance', 'spatial'] = 'instance',
    name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """`data / sqrt(sum(data ** 2) + eps)`.

    The sum is over each sample (`mode="instance"`), over axis 1 ("channel") or over the axes after it ("spatial").

    Inputs: `data`.

    - `eps`: float; default `1e-10`
    - `mode`: one of 'channel', 'instance', 'spatial'; default `'instance'`
    """

def LRN(
    data: _Symbol | None = None, alpha: float = 0.0001, beta: float = 0.75, knorm: float = 2, nsize: int | None = None,
    name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """`data / (knorm + alpha / nsize * s) ** beta`, where `s` sums the squares of `nsize` neighbouring channels.

    The window is centred, so `nsize` is odd, and channels beyond the ends count as 0.

    Inputs: `data`.

    - `alpha`: float; default `0.0001`
    - `beta`: float; default `0.75`
    - `knorm`: float; default `2`
    - `nsize`: int (from 1 to 255); required
    """

def LayerNorm(
    data: _Symbol | None = None, gamma: _Symbol | None = None, beta: _Symbol | None = None, axis: int = -1,
    eps: float = 1e-05, output_mean_var: bool = False, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """`(data - mean) / sqrt(variance + eps) * gamma + beta`, with the statistics, `gamma` and `beta` along `axis`.

    `output_mean_var` adds two outputs that pass no gradient: the mean and `sqrt(variance + eps)`, with `axis` kept.

    Inputs: `data`, `gamma` (learned), `beta` (learned).

    - `axis`: int; default `-1`
    - `eps`: float; default `1e-05`
    - `output_mean_var`: bool; default `False`
    """

def LeakyReLU(
    data: _Symbol | None = None, gamma: _Symbol | None = None,
    act_type: _t.Literal['elu', 'gelu', 'leaky', 'prelu', 'rrelu', 'selu'] = 'leaky', slope: float = 0.25,
    lower_bound: float = 0.125, upper_bound: float = 0.334, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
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
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """Output `data`, and send back `(data - label) * grad_scale`, divided by the size of one sample.

    Inputs: `data`, `label`.

    - `grad_scale`: float; default `1.0`
    """

def LogisticRegressionOutput(
    data: _Symbol | None = None, label: _Symbol | None = None, grad_scale: float = 1.0, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """Output `sigmoid(data)`, and send back `(output - label) * grad_scale`, divided by the size of one sample.

    Inputs: `data`, `label`.

    - `grad_scale`: float; default `1.0`
    """

def MAERegressionOutput(
    data: _Symbol | None = None, label: _Symbol | None = None, grad_scale: float = 1.0, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """Output `data`, and send back `grad_scale` over the size of one sample, negated unless `data > label`.

    Inputs: `data`, `label`.

    - `grad_scale`: float; default `1.0`
    """

def MakeLoss(
    data: _Symbol | None = None, grad_scale: float = 1.0, valid_thresh: float = 0.0,
    normalization: _t.Literal['batch', 'null', 'valid'] = 'null', name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """Output `data` and treat it as the loss: each element's gradient is `grad_scale`, whatever the head gradient.

    `normalization` divides that by the number of elements above `valid_thresh` ("valid"), or by the product of all
    extents but the last ("batch"), which is the batch size only for 2-d data.

    Inputs: `data`.

    - `grad_scale`: float; default `1.0`
    - `valid_thresh`: float; default `0.0`
    - `normalization`: one of 'batch', 'null', 'valid'; default `'null'`
    """

def Pad(
    data: _Symbol | None = None, mode: _t.Literal['constant', 'edge', 'reflect'] | None = None,
    pad_width: _t.Sequence[int] | int | None = None, constant_value: int | float = 0, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """Add a border. `pad_width` has two numbers for each axis: the widths before it and after it.

    The border holds `constant_value`, or with `mode` "edge" the nearest element, or with "reflect" the mirror image in
    that element.

    Inputs: `data`.

    - `mode`: one of 'constant', 'edge', 'reflect'; required
    - `pad_width`: tuple of int (at least 0); required
    - `constant_value`: number; default `0`
    """

def Pooling(
    data: _Symbol | None = None, kernel: _t.Sequence[int] | int = (),
    pool_type: _t.Literal['avg', 'lp', 'max', 'sum'] = 'max', global_pool: bool = False, cudnn_off: bool = False,
    pooling_convention: _t.Literal['full', 'same', 'valid'] = 'valid', stride: _t.Sequence[int] | int = (),
    pad: _t.Sequence[int] | int = (), p_value: int | None = None, count_include_pad: bool | None = None,
    layout: _t.Literal['NCW', 'NCHW', 'NCDHW', 'NWC', 'NHWC', 'NDHWC'] | None = None, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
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

def Pooling_v1(
    data: _Symbol | None = None, kernel: _t.Sequence[int] | int = (),
    pool_type: _t.Literal['avg', 'max', 'sum'] = 'max', global_pool: bool = False,
    pooling_convention: _t.Literal['full', 'valid'] = 'valid', stride: _t.Sequence[int] | int = (),
    pad: _t.Sequence[int] | int = (), name: str | None = None, attr: _t.Mapping[str, str] | None = None,
    out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """`Pooling` in its first form, which differs in three ways.

    Padding holds zeros, which can win a maximum. A mean always divides by the size of `kernel`. Every maximum of a
    window gets its gradient.

    Inputs: `data`.

    - `kernel`: tuple of int (at least 0); default `()`
    - `pool_type`: one of 'avg', 'max', 'sum'; default `'max'`
    - `global_pool`: bool; default `False`
    - `pooling_convention`: one of 'full', 'valid'; default `'valid'`
    - `stride`: tuple of int (at least 0); default `()`
    - `pad`: tuple of int (at least 0); default `()`
    """

def RNN(
    data: _Symbol | None = None, parameters: _Symbol | None = None, state: _Symbol | None = None,
    state_cell: _Symbol | None = None, sequence_length: _Symbol | None = None, state_size: int | None = None,
    num_layers: int | None = None, bidirectional: bool = False,
    mode: _t.Literal['gru', 'lstm', 'rnn_relu', 'rnn_tanh'] | None = None, p: float = 0.0, state_outputs: bool = False,
    projection_size: int | None = None, lstm_state_clip_min: float | None = None,
    lstm_state_clip_max: float | None = None, lstm_state_clip_nan: bool = False, use_sequence_length: bool = False,
    name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """Stacked recurrent layers over `data` of shape (steps, batch, features).

    `state`, and an LSTM's `state_cell`, are (layers x directions, batch, size). The output has both directions side by
    side on its last axis, and `state_outputs` adds the last states. `parameters` is one vector: for each layer and
    direction the input's matrix, the state's matrix and any projection, and then in the same order the two biases. The
    gates are stacked as input, forget, cell, output in an LSTM, and as reset, update, new in a GRU.

    In training, `p` is the dropout between layers. An LSTM projects its hidden state to `projection_size`, and keeps
    its cell between `lstm_state_clip_min` and `lstm_state_clip_max`; `lstm_state_clip_nan` turns NaN into the former.
    With `use_sequence_length`, steps past a sample's length give zeros and leave its states as they are.

    Inputs: `data`, `parameters` (learned), `state`, `state_cell`, `sequence_length`.

    - `state_size`: int (at least 1); required
    - `num_layers`: int (from 1 to 1000); required
    - `bidirectional`: bool; default `False`
    - `mode`: one of 'gru', 'lstm', 'rnn_relu', 'rnn_tanh'; required
    - `p`: float (from 0 to 1); default `0.0`
    - `state_outputs`: bool; default `False`
    - `projection_size`: int (at least 1) or None; default `None`
    - `lstm_state_clip_min`: float or None; default `None`
    - `lstm_state_clip_max`: float or None; default `None`
    - `lstm_state_clip_nan`: bool; default `False`
    - `use_sequence_length`: bool; default `False`
    """

def ROIPooling(
    data: _Symbol | None = None, rois: _Symbol | None = None, pooled_size: _t.Sequence[int] | int | None = None,
    spatial_scale: float | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None,
    out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """Cut each region of (batch, channels, height, width) `data` into `pooled_size` bins, and take each bin's maximum.

    A row of `rois` is (image, left, top, right, bottom). Corners are multiplied by `spatial_scale` and rounded, and
    both belong to the region. The output is (regions, channels, *pooled_size). A bin outside the image gives 0, and so
    does an image number outside the batch. `rois` gets a gradient of zero.

    Inputs: `data`, `rois`.

    - `pooled_size`: tuple of int (at least 1); required
    - `spatial_scale`: float (at least 0); required
    """

def Reshape(
    data: _Symbol | None = None, shape: _t.Sequence[int] | int = (), reverse: bool = False,
    target_shape: _t.Sequence[int] | int = (), keep_highest: bool = False, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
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

def SVMOutput(
    data: _Symbol | None = None, label: _Symbol | None = None, margin: float = 1.0,
    regularization_coefficient: float = 1.0, use_linear: bool = False, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """Output `data`, and send back the gradient of a one-against-all hinge loss, times `regularization_coefficient`.

    The classes lie along the last axis. A sample's score for its class in `label` should be above `margin`, and its
    other scores below `-margin`. The loss is the sum of the squares of the shortfalls, or with `use_linear`
    their plain sum.

    Inputs: `data`, `label`.

    - `margin`: float; default `1.0`
    - `regularization_coefficient`: float; default `1.0`
    - `use_linear`: bool; default `False`
    """

def SequenceLast(
    data: _Symbol | None = None, sequence_length: _Symbol | None = None, use_sequence_length: bool = False,
    axis: int = 0, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """Each sample's last step, by its length if `use_sequence_length`. A length out of range is clipped.

    Of the first two axes, `axis` is time and the other the batch.

    Inputs: `data`, `sequence_length`.

    - `use_sequence_length`: bool; default `False`
    - `axis`: int (from 0 to 1); default `0`
    """

def SequenceMask(
    data: _Symbol | None = None, sequence_length: _Symbol | None = None, use_sequence_length: bool = False,
    value: float = 0.0, axis: int = 0, name: str | None = None, attr: _t.Mapping[str, str] | None = None,
    out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """Set the steps past each sample's length to `value`. Without `use_sequence_length`, there are none.

    Of the first two axes, `axis` is time and the other the batch.

    Inputs: `data`, `sequence_length`.

    - `use_sequence_length`: bool; default `False`
    - `value`: float; default `0.0`
    - `axis`: int (from 0 to 1); default `0`
    """

def SequenceReverse(
    data: _Symbol | None = None, sequence_length: _Symbol | None = None, use_sequence_length: bool = False,
    axis: int = 0, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """Reverse each sample in time. With `use_sequence_length`, the steps past its length stay where they are.

    Of the first two axes, `axis` is time and the other the batch.

    Inputs: `data`, `sequence_length`.

    - `use_sequence_length`: bool; default `False`
    - `axis`: int (from 0 to 1); default `0`
    """

def SliceChannel(
    data: _Symbol | None = None, num_outputs: int | None = None, axis: int = 1, squeeze_axis: bool = False,
    name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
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
    name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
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

def SoftmaxActivation(
    data: _Symbol | None = None, mode: _t.Literal['channel', 'instance'] = 'instance', name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """A `softmax` along the last axis ("instance") or along axis 1 ("channel").

    Inputs: `data`.

    - `mode`: one of 'channel', 'instance'; default `'instance'`
    """

SoftmaxOutput = Softmax

def SpatialTransformer(
    data: _Symbol | None = None, loc: _Symbol | None = None, target_shape: _t.Sequence[int] | int = (0, 0),
    transform_type: _t.Literal['affine'] | None = None, sampler_type: _t.Literal['bilinear'] | None = None,
    cudnn_off: bool | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None,
    out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """`BilinearSampler` on the affine grid that `GridGenerator` makes from `loc`, which is (batch, 6).

    `cudnn_off` has no effect.

    Inputs: `data`, `loc`.

    - `target_shape`: tuple of int (at least 0); default `(0, 0)`
    - `transform_type`: one of 'affine'; required
    - `sampler_type`: one of 'bilinear'; required
    - `cudnn_off`: bool or None; default `None`
    """

def SwapAxis(
    data: _Symbol | None = None, dim1: int = 0, dim2: int = 0, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """Exchange the axes `dim1` and `dim2`.

    Inputs: `data`.

    - `dim1`: int; default `0`
    - `dim2`: int; default `0`
    """

def UpSampling(
    *data: _Symbol, scale: int | None = None, num_filter: int = 0,
    sample_type: _t.Literal['bilinear', 'nearest'] | None = None,
    multi_input_mode: _t.Literal['concat', 'sum'] = 'concat', num_args: int | None = None, workspace: int = 512,
    name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """Enlarge (batch, channels, height, width) data by the whole factor `scale`.

    "nearest" repeats each element. Further inputs are enlarged to the same size as the first, and then joined along
    the channels or added, as `multi_input_mode` says.

    "bilinear" takes `data` and `weight`, and is a `Deconvolution` of each channel by itself. `weight` is (channels, 1,
    k, k) with `k = 2 * scale - scale % 2`, and is initialized to interpolate. `num_filter`, if given, is the number of
    channels. `workspace` has no effect.

    Inputs: `*data`.

    - `scale`: int (at least 1); required
    - `num_filter`: int (at least 0); default `0`
    - `sample_type`: one of 'bilinear', 'nearest'; required
    - `multi_input_mode`: one of 'concat', 'sum'; default `'concat'`
    - `num_args`: int (from 1 to 100000); counted for you
    - `workspace`: int (at least 0); default `512`
    """

def abs(
    data: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """The magnitude of each element. The gradient at 0 is 0.

    Inputs: `data`.
    """

def adam_update(
    weight: _Symbol | None = None, grad: _Symbol | None = None, mean: _Symbol | None = None,
    var: _Symbol | None = None, lr: float | None = None, beta1: float = 0.9, beta2: float = 0.999,
    epsilon: float = 1e-08, wd: float = 0, rescale_grad: float = 1, clip_gradient: float = -1,
    lazy_update: bool = True, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """`weight - lr * mean / (sqrt(var) + epsilon)`, with no bias correction.

    First `mean` keeps `beta1` of itself and takes the rest from `g = clip(rescale_grad * grad + wd * weight)`, and
    `var` does the same with `beta2` and `g * g`.

    Inputs: `weight`, `grad`, `mean` (auxiliary state), `var` (auxiliary state).

    - `lr`: float; required
    - `beta1`: float; default `0.9`
    - `beta2`: float; default `0.999`
    - `epsilon`: float; default `1e-08`
    - `wd`: float; default `0`
    - `rescale_grad`: float; default `1`
    - `clip_gradient`: float; default `-1`
    - `lazy_update`: bool; default `True`
    """

add_n = ElementWiseSum

def all_finite(
    data: _Symbol | None = None, init_output: bool = True, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """0 if any element is infinite or NaN, and otherwise 1, as float32 of shape (1,).

    With `init_output=False`, finite data leaves what `out` held, so several calls can share one flag.

    Inputs: `data`.

    - `init_output`: bool; default `True`
    """

def amp_cast(
    data: _Symbol | None = None, dtype: _DType | None = None, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """`Cast` for mixed precision: floats are converted, and other data is left as it is.

    Inputs: `data`.

    - `dtype`: one of 'bfloat16', 'float16', 'float32', 'float64', 'int8', 'int32', 'int64', 'uint8', 'bool'; required
    """

def amp_multicast(
    *data: _Symbol, num_outputs: int | None = None, cast_narrow: bool = False, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """Convert the floats among `num_outputs` inputs to their widest dtype, or with `cast_narrow` their narrowest.

    Inputs: `*data`.

    - `num_outputs`: int (from 1 to 100000); required
    - `cast_narrow`: bool; default `False`
    """

def arccos(
    data: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """The angle from 0 to pi that has each element as its cosine.

    Inputs: `data`.
    """

def arccosh(
    data: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """The inverse hyperbolic cosine of each element.

    Inputs: `data`.
    """

def arcsin(
    data: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """The angle from -pi/2 to pi/2 that has each element as its sine.

    Inputs: `data`.
    """

def arcsinh(
    data: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """The inverse hyperbolic sine of each element.

    Inputs: `data`.
    """

def arctan(
    data: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """The angle from -pi/2 to pi/2 that has each element as its tangent.

    Inputs: `data`.
    """

def arctanh(
    data: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """The inverse hyperbolic tangent of each element.

    Inputs: `data`.
    """

def argmax(
    data: _Symbol | None = None, axis: int | None = None, keepdims: bool = False, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """The index of the first maximum along `axis`, or in the flattened data. It has the data's dtype.

    Inputs: `data`.

    - `axis`: int or None; default `None`
    - `keepdims`: bool; default `False`
    """

def argmax_channel(
    data: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """`argmax` along axis 1.

    Inputs: `data`.
    """

def argmin(
    data: _Symbol | None = None, axis: int | None = None, keepdims: bool = False, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """The index of the first minimum along `axis`, or in the flattened data. It has the data's dtype.

    Inputs: `data`.

    - `axis`: int or None; default `None`
    - `keepdims`: bool; default `False`
    """

def argsort(
    data: _Symbol | None = None, axis: int | None = -1, is_ascend: bool = True, dtype: _DType = 'float32',
    name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """The indices, of `dtype`, from which `sort` takes its elements. Equal elements keep their order.

    Inputs: `data`.

    - `axis`: int or None; default `-1`
    - `is_ascend`: bool; default `True`
    - `dtype`: one of 'float16', 'float32', 'float64', 'int8', 'int32', 'int64', 'uint8', 'bool'; default `'float32'`
    """

def batch_dot(
    lhs: _Symbol | None = None, rhs: _Symbol | None = None, transpose_a: bool = False, transpose_b: bool = False,
    forward_stype: _t.Literal['default'] | None = None, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """Multiply the matrices in the last two axes, each transposed if asked. The other axes must be equal.

    Inputs: `lhs`, `rhs`.

    - `transpose_a`: bool; default `False`
    - `transpose_b`: bool; default `False`
    - `forward_stype`: one of 'default' or None; default `None`
    """

def batch_take(
    a: _Symbol | None = None, indices: _Symbol | None = None, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """`a[i, indices[i]]` for each row `i` of a matrix. Indices are int32, and are clipped.

    Inputs: `a`, `indices`.
    """

def broadcast_add(
    lhs: _Symbol | None = None, rhs: _Symbol | None = None, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """`lhs + rhs`. The shapes broadcast.

    Inputs: `lhs`, `rhs`.
    """

def broadcast_axes(
    data: _Symbol | None = None, axis: _t.Sequence[int] | int = (), size: _t.Sequence[int] | int = (),
    name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """Repeat each axis in `axis`, which must have extent 1, as often as its entry in `size` says.

    Inputs: `data`.

    - `axis`: tuple of int; default `()`
    - `size`: tuple of int (at least 0); default `()`
    """

broadcast_axis = broadcast_axes

def broadcast_div(
    lhs: _Symbol | None = None, rhs: _Symbol | None = None, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """`lhs / rhs`. Integers truncate, and give 0 for a divisor of 0. The shapes broadcast.

    Inputs: `lhs`, `rhs`.
    """

def broadcast_equal(
    lhs: _Symbol | None = None, rhs: _Symbol | None = None, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """1 where `lhs == rhs` and 0 elsewhere, in the input's dtype. The shapes broadcast.

    Inputs: `lhs`, `rhs`.
    """

def broadcast_greater(
    lhs: _Symbol | None = None, rhs: _Symbol | None = None, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """1 where `lhs > rhs` and 0 elsewhere, in the input's dtype. The shapes broadcast.

    Inputs: `lhs`, `rhs`.
    """

def broadcast_greater_equal(
    lhs: _Symbol | None = None, rhs: _Symbol | None = None, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """1 where `lhs >= rhs` and 0 elsewhere, in the input's dtype. The shapes broadcast.

    Inputs: `lhs`, `rhs`.
    """

def broadcast_hypot(
    lhs: _Symbol | None = None, rhs: _Symbol | None = None, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """`sqrt(lhs ** 2 + rhs ** 2)`, without overflow in the squares. The gradient at the origin is 0. The shapes broadcast.

    Inputs: `lhs`, `rhs`.
    """

def broadcast_lesser(
    lhs: _Symbol | None = None, rhs: _Symbol | None = None, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """1 where `lhs < rhs` and 0 elsewhere, in the input's dtype. The shapes broadcast.

    Inputs: `lhs`, `rhs`.
    """

def broadcast_lesser_equal(
    lhs: _Symbol | None = None, rhs: _Symbol | None = None, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """1 where `lhs <= rhs` and 0 elsewhere, in the input's dtype. The shapes broadcast.

    Inputs: `lhs`, `rhs`.
    """

def broadcast_like(
    lhs: _Symbol | None = None, rhs: _Symbol | None = None, lhs_axes: _t.Sequence[int] | int | None = None,
    rhs_axes: _t.Sequence[int] | int | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None,
    out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """Broadcast `lhs` to the shape of `rhs`, or only its `lhs_axes` to the extents of the `rhs_axes`.

    Inputs: `lhs`, `rhs`.

    - `lhs_axes`: tuple of int or None; default `None`
    - `rhs_axes`: tuple of int or None; default `None`
    """

def broadcast_logical_and(
    lhs: _Symbol | None = None, rhs: _Symbol | None = None, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """1 where `lhs` and `rhs` are both true and 0 elsewhere, in the input's dtype. Every number but 0 is true. The shapes broadcast.

    Inputs: `lhs`, `rhs`.
    """

def broadcast_logical_or(
    lhs: _Symbol | None = None, rhs: _Symbol | None = None, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """1 where `lhs` or `rhs` is true and 0 elsewhere, in the input's dtype. Every number but 0 is true. The shapes broadcast.

    Inputs: `lhs`, `rhs`.
    """

def broadcast_logical_xor(
    lhs: _Symbol | None = None, rhs: _Symbol | None = None, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """1 where just one of `lhs` and `rhs` is true and 0 elsewhere, in the input's dtype. Every number but 0 is true. The shapes broadcast.

    Inputs: `lhs`, `rhs`.
    """

def broadcast_maximum(
    lhs: _Symbol | None = None, rhs: _Symbol | None = None, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """The larger of `lhs` and `rhs`. At a tie the first gets the gradient. The shapes broadcast.

    Inputs: `lhs`, `rhs`.
    """

def broadcast_minimum(
    lhs: _Symbol | None = None, rhs: _Symbol | None = None, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """The smaller of `lhs` and `rhs`. At a tie the first gets the gradient. The shapes broadcast.

    Inputs: `lhs`, `rhs`.
    """

def broadcast_minus(
    lhs: _Symbol | None = None, rhs: _Symbol | None = None, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """`lhs - rhs`. The shapes broadcast.

    Inputs: `lhs`, `rhs`.
    """

def broadcast_mod(
    lhs: _Symbol | None = None, rhs: _Symbol | None = None, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """`lhs % rhs`, with the divisor's sign, and 0 for a divisor of 0. The shapes broadcast.

    Inputs: `lhs`, `rhs`.
    """

def broadcast_mul(
    lhs: _Symbol | None = None, rhs: _Symbol | None = None, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """`lhs * rhs`. The shapes broadcast.

    Inputs: `lhs`, `rhs`.
    """

def broadcast_not_equal(
    lhs: _Symbol | None = None, rhs: _Symbol | None = None, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """1 where `lhs != rhs` and 0 elsewhere, in the input's dtype. The shapes broadcast.

    Inputs: `lhs`, `rhs`.
    """

broadcast_plus = broadcast_add

def broadcast_power(
    lhs: _Symbol | None = None, rhs: _Symbol | None = None, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """`lhs ** rhs`. The shapes broadcast.

    Inputs: `lhs`, `rhs`.
    """

broadcast_sub = broadcast_minus

def broadcast_to(
    data: _Symbol | None = None, shape: _t.Sequence[int] | int = (), name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """Repeat the axes of extent 1 until the data has `shape`, in which 0 keeps an axis as it is.

    Inputs: `data`.

    - `shape`: tuple of int (at least -1); default `()`
    """

cast = Cast

def cast_storage(
    data: _Symbol | None = None, stype: _t.Literal['csr', 'default', 'row_sparse'] | None = None,
    name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """The input in another storage type, where "default" is dense. Inside a bound graph all values are dense.

    Inputs: `data`.

    - `stype`: one of 'csr', 'default', 'row_sparse'; required
    """

def cbrt(
    data: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """The real cube root of each element.

    Inputs: `data`.
    """

def ceil(
    data: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """Round each element up. The gradient is 0.

    Inputs: `data`.
    """

def choose_element_0index(
    data: _Symbol | None = None, index: _Symbol | None = None, axis: int | None = -1, keepdims: bool = False,
    mode: _t.Literal['clip', 'wrap'] = 'clip', name: str | None = None, attr: _t.Mapping[str, str] | None = None,
    out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """One element from each line along `axis`. `index` has the data's shape without that axis, or with extent 1 on it.

    An index out of range is clipped or wrapped round, as `mode` says. `keepdims` leaves the axis with extent 1.

    Inputs: `data`, `index`.

    - `axis`: int or None; default `-1`
    - `keepdims`: bool; default `False`
    - `mode`: one of 'clip', 'wrap'; default `'clip'`
    """

def clip(
    data: _Symbol | None = None, a_min: float | None = None, a_max: float | None = None, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """Limit each element to the range from `a_min` to `a_max`. The gradient passes inside it, and at its ends.

    Inputs: `data`.

    - `a_min`: float; required
    - `a_max`: float; required
    """

def col2im(
    data: _Symbol | None = None, output_size: _t.Sequence[int] | int | None = None,
    kernel: _t.Sequence[int] | int | None = None, stride: _t.Sequence[int] | int = (),
    dilate: _t.Sequence[int] | int = (), pad: _t.Sequence[int] | int = (), name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """Add each column to its window of an image with the spatial extents `output_size`.

    This is the transpose of `im2col`. It is the inverse only where every element lies in exactly one window.

    Inputs: `data`.

    - `output_size`: tuple of int (at least 1); required
    - `kernel`: tuple of int (at least 1); required
    - `stride`: tuple of int (at least 1); default `()`
    - `dilate`: tuple of int (at least 1); default `()`
    - `pad`: tuple of int (at least 0); default `()`
    """

concat = Concat

def cos(
    data: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """The cosine of each element, an angle in radians.

    Inputs: `data`.
    """

def cosh(
    data: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """The hyperbolic cosine of each element.

    Inputs: `data`.
    """

def crop(
    data: _Symbol | None = None, begin: _t.Sequence[int | None] | int | None = None,
    end: _t.Sequence[int | None] | int | None = None, step: _t.Sequence[int | None] | int = (),
    name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """`data[begin[0]:end[0]:step[0], begin[1]:end[1]:step[1], ...]`, by Python's rules. Further axes are kept whole.

    Inputs: `data`.

    - `begin`: tuple of (int or None); required
    - `end`: tuple of (int or None); required
    - `step`: tuple of (int or None); default `()`
    """

ctc_loss = CTCLoss

def cumsum(
    a: _Symbol | None = None, axis: int | None = None, dtype: _DType | None = None, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """The running sum along `axis`, or by default of the flattened data, which is first converted to any `dtype`.

    Inputs: `a`.

    - `axis`: int or None; default `None`
    - `dtype`: one of 'float16', 'float32', 'float64', 'int8', 'int32', 'int64', 'uint8', 'bool' or None; default `None`
    """

def degrees(
    data: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """Each element converted from radians to degrees.

    Inputs: `data`.
    """

def depth_to_space(
    data: _Symbol | None = None, block_size: int | None = None, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """Spread the channels of an NCHW image over blocks of `block_size` by `block_size` pixels.

    The channels are read in the order (row in the block, column in the block, new channel).

    Inputs: `data`.

    - `block_size`: int (at least 1); required
    """

def diag(
    data: _Symbol | None = None, k: int = 0, axis1: int = 0, axis2: int = 1, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """Of a vector, the square matrix that has it as diagonal `k`. Otherwise, diagonal `k` over `axis1` and `axis2`.

    That diagonal becomes the last axis. A positive `k` lies above the main diagonal.

    Inputs: `data`.

    - `k`: int; default `0`
    - `axis1`: int; default `0`
    - `axis2`: int; default `1`
    """

def dot(
    lhs: _Symbol | None = None, rhs: _Symbol | None = None, transpose_a: bool = False, transpose_b: bool = False,
    forward_stype: _t.Literal['csr', 'default', 'row_sparse'] | None = None, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """Sum products over the last axis of `lhs` and the first of `rhs`; for matrices, their product.

    `transpose_a` takes the first axis of `lhs` instead, and `transpose_b` the last of `rhs`. Two vectors give shape
    (1,). `forward_stype` is the storage type of an array's result.

    Inputs: `lhs`, `rhs`.

    - `transpose_a`: bool; default `False`
    - `transpose_b`: bool; default `False`
    - `forward_stype`: one of 'csr', 'default', 'row_sparse' or None; default `None`
    """

def elemwise_add(
    lhs: _Symbol | None = None, rhs: _Symbol | None = None, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """`lhs + rhs`. The shapes must be equal.

    Inputs: `lhs`, `rhs`.
    """

def elemwise_div(
    lhs: _Symbol | None = None, rhs: _Symbol | None = None, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """`lhs / rhs`. Integers truncate, and give 0 for a divisor of 0. The shapes must be equal.

    Inputs: `lhs`, `rhs`.
    """

def elemwise_mul(
    lhs: _Symbol | None = None, rhs: _Symbol | None = None, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """`lhs * rhs`. The shapes must be equal.

    Inputs: `lhs`, `rhs`.
    """

def elemwise_sub(
    lhs: _Symbol | None = None, rhs: _Symbol | None = None, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """`lhs - rhs`. The shapes must be equal.

    Inputs: `lhs`, `rhs`.
    """

def erf(
    data: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """The error function of each element.

    Inputs: `data`.
    """

def erfinv(
    data: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """The inverse of `erf`: infinite at -1 and 1, and NaN beyond them.

    Inputs: `data`.
    """

def exp(
    data: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """e to the power of each element.

    Inputs: `data`.
    """

def expand_dims(
    data: _Symbol | None = None, axis: int | None = None, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """Insert an axis of extent 1, which becomes axis number `axis` of the result.

    Inputs: `data`.

    - `axis`: int; required
    """

def expm1(
    data: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """`exp(x) - 1` for each element, accurate near 0 too.

    Inputs: `data`.
    """

def fill_element_0index(
    lhs: _Symbol | None = None, mhs: _Symbol | None = None, rhs: _Symbol | None = None, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """The matrix `lhs`, with `mhs[i]` in column `rhs[i]` of each row `i`. Indices are clipped.

    Inputs: `lhs`, `mhs`, `rhs`.
    """

def fix(
    data: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """Round each element towards 0. The gradient is 0.

    Inputs: `data`.
    """

flatten = Flatten

def flip(
    data: _Symbol | None = None, axis: _t.Sequence[int] | int | None = None, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """Reverse the order of the elements along each axis in `axis`.

    Inputs: `data`.

    - `axis`: tuple of int; required
    """

def floor(
    data: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """Round each element down. The gradient is 0.

    Inputs: `data`.
    """

def ftml_update(
    weight: _Symbol | None = None, grad: _Symbol | None = None, d: _Symbol | None = None, v: _Symbol | None = None,
    z: _Symbol | None = None, lr: float | None = None, beta1: float = 0.6, beta2: float = 0.999,
    epsilon: float = 1e-08, t: int | None = None, wd: float = 0, rescale_grad: float = 1, clip_grad: float = -1,
    name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """Update number `t` of Follow the Moving Leader: `-z / new_d`, where `new_d` then replaces `d`.

    First, with `g = clip(rescale_grad * grad + wd * weight)`:

        v = beta2 * v + (1 - beta2) * g * g
        new_d = (1 - beta1**t) / lr * (sqrt(v / (1 - beta2**t)) + epsilon)
        z = beta1 * z + (1 - beta1) * g - (new_d - beta1 * d) * weight

    Inputs: `weight`, `grad`, `d` (auxiliary state), `v` (auxiliary state), `z` (auxiliary state).

    - `lr`: float; required
    - `beta1`: float; default `0.6`
    - `beta2`: float; default `0.999`
    - `epsilon`: float; default `1e-08`
    - `t`: int (at least 1); required
    - `wd`: float; default `0`
    - `rescale_grad`: float; default `1`
    - `clip_grad`: float; default `-1`
    """

def ftrl_update(
    weight: _Symbol | None = None, grad: _Symbol | None = None, z: _Symbol | None = None, n: _Symbol | None = None,
    lr: float | None = None, lamda1: float = 0.01, beta: float = 1, wd: float = 0, rescale_grad: float = 1,
    clip_gradient: float = -1, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """`(sign(z) * lamda1 - z) / ((beta + sqrt(n)) / lr + wd)`, or 0 where `abs(z) <= lamda1`.

    First, with `g = clip(rescale_grad * grad)`, `z += g - (sqrt(n + g * g) - sqrt(n)) * weight / lr` and `n += g * g`.

    Inputs: `weight`, `grad`, `z` (auxiliary state), `n` (auxiliary state).

    - `lr`: float; required
    - `lamda1`: float; default `0.01`
    - `beta`: float; default `1`
    - `wd`: float; default `0`
    - `rescale_grad`: float; default `1`
    - `clip_gradient`: float; default `-1`
    """

def gamma(
    data: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """The gamma function of each element, which is `(x - 1)!` for whole numbers.

    Inputs: `data`.
    """

def gammaln(
    data: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """`log(abs(gamma(x)))` for each element, without the overflow of `gamma`.

    Inputs: `data`.
    """

def gather_nd(
    data: _Symbol | None = None, indices: _Symbol | None = None, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """`data[indices[0], indices[1], ...]`. A negative index counts from the end, and one out of range is an error.

    Inputs: `data`, `indices`.
    """

def hard_sigmoid(
    data: _Symbol | None = None, alpha: float = 0.2, beta: float = 0.5, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """`alpha * x + beta`, limited to the range from 0 to 1. The gradient passes only strictly inside it.

    Inputs: `data`.

    - `alpha`: float; default `0.2`
    - `beta`: float; default `0.5`
    """

def identity(
    data: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """The input, unchanged.

    Inputs: `data`.
    """

def im2col(
    data: _Symbol | None = None, kernel: _t.Sequence[int] | int | None = None, stride: _t.Sequence[int] | int = (),
    dilate: _t.Sequence[int] | int = (), pad: _t.Sequence[int] | int = (), name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """Copy each window of 1-d, 2-d or 3-d data into a column, so that a convolution becomes a product of matrices.

    (batch, channels, *spatial) becomes (batch, channels * size of `kernel`, number of windows). The attributes are
    those of `Convolution`.

    Inputs: `data`.

    - `kernel`: tuple of int (at least 1); required
    - `stride`: tuple of int (at least 1); default `()`
    - `dilate`: tuple of int (at least 1); default `()`
    - `pad`: tuple of int (at least 0); default `()`
    """

def khatri_rao(
    *args: _Symbol, num_args: int | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None,
    out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """The Kronecker product of matrices, column by column. All have the same number of columns.

    Inputs: `*args`.

    - `num_args`: int (from 1 to 100000); counted for you
    """

def lamb_update_phase1(
    weight: _Symbol | None = None, grad: _Symbol | None = None, mean: _Symbol | None = None,
    var: _Symbol | None = None, beta1: float = 0.9, beta2: float = 0.999, epsilon: float = 1e-06, t: int | None = None,
    bias_correction: bool = True, wd: float | None = None, rescale_grad: float = 1, clip_gradient: float = -1,
    name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """The direction of LAMB's update number `t`: `mean / (sqrt(var) + epsilon) + wd * weight`.

    `mean` and `var` follow `g = clip(rescale_grad * grad)` as in `adam_update`. With `bias_correction` they enter the
    direction divided by `1 - beta1**t` and `1 - beta2**t`.

    Inputs: `weight`, `grad`, `mean` (auxiliary state), `var` (auxiliary state).

    - `beta1`: float; default `0.9`
    - `beta2`: float; default `0.999`
    - `epsilon`: float; default `1e-06`
    - `t`: int; required
    - `bias_correction`: bool; default `True`
    - `wd`: float; required
    - `rescale_grad`: float; default `1`
    - `clip_gradient`: float; default `-1`
    """

def lamb_update_phase2(
    weight: _Symbol | None = None, g: _Symbol | None = None, r1: _Symbol | None = None, r2: _Symbol | None = None,
    lr: float | None = None, lower_bound: float = -1, upper_bound: float = -1, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """`weight - lr * r1 / r2 * g`, where `r1` and `r2`, of shape (1,), are the norms of `weight` and the direction `g`.

    `r1` is first kept within the bounds that are not negative. If either norm is 0, their ratio counts as 1.

    Inputs: `weight`, `g`, `r1`, `r2`.

    - `lr`: float; required
    - `lower_bound`: float; default `-1`
    - `upper_bound`: float; default `-1`
    """

def linalg_det(
    A: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """The determinant of `A`. One matrix gives shape (1,).

    Inputs: `A`.
    """

def linalg_extractdiag(
    A: _Symbol | None = None, offset: int = 0, name: str | None = None, attr: _t.Mapping[str, str] | None = None,
    out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """The diagonal of a square matrix, or the one `offset` places above it (below, if negative).

    Inputs: `A`.

    - `offset`: int; default `0`
    """

def linalg_extracttrian(
    A: _Symbol | None = None, offset: int = 0, lower: bool = True, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """A triangle of a square matrix, packed into a vector: a lower one by rows, an upper one by columns.

    It is the one that begins `offset` places above the diagonal (below, if negative). With `offset=0`, `lower` chooses.

    Inputs: `A`.

    - `offset`: int; default `0`
    - `lower`: bool; default `True`
    """

def linalg_gelqf(
    A: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """`Q` with orthonormal rows, and a lower triangular `L`, with `L @ Q = A`. `A` has no more rows than columns.

    Inputs: `A`.
    """

def linalg_gemm(
    A: _Symbol | None = None, B: _Symbol | None = None, C: _Symbol | None = None, transpose_a: bool = False,
    transpose_b: bool = False, alpha: float = 1, beta: float = 1, axis: int = -2, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """`alpha * A @ B + beta * C`, with `A` and `B` transposed if asked. Rows lie along `axis`, as in `linalg_gemm2`.

    Inputs: `A`, `B`, `C`.

    - `transpose_a`: bool; default `False`
    - `transpose_b`: bool; default `False`
    - `alpha`: float; default `1`
    - `beta`: float; default `1`
    - `axis`: int; default `-2`
    """

def linalg_gemm2(
    A: _Symbol | None = None, B: _Symbol | None = None, transpose_a: bool = False, transpose_b: bool = False,
    alpha: float = 1, axis: int = -2, name: str | None = None, attr: _t.Mapping[str, str] | None = None,
    out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """`alpha * A @ B`, with `A` and `B` transposed if asked. Rows lie along `axis`, and columns along the last.

    Inputs: `A`, `B`.

    - `transpose_a`: bool; default `False`
    - `transpose_b`: bool; default `False`
    - `alpha`: float; default `1`
    - `axis`: int; default `-2`
    """

def linalg_inverse(
    A: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """The inverse of `A`. It is NaN where elimination meets a zero pivot.

    Inputs: `A`.
    """

def linalg_makediag(
    A: _Symbol | None = None, offset: int = 0, name: str | None = None, attr: _t.Mapping[str, str] | None = None,
    out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """The square matrix with `A` on its diagonal, or on the one `offset` places above it, and zeros elsewhere.

    Inputs: `A`.

    - `offset`: int; default `0`
    """

def linalg_maketrian(
    A: _Symbol | None = None, offset: int = 0, lower: bool = True, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """The reverse of `linalg_extracttrian` with the same attributes. The rest of the matrix is zeros.

    Inputs: `A`.

    - `offset`: int; default `0`
    - `lower`: bool; default `True`
    """

def linalg_potrf(
    A: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """The Cholesky factor: the lower triangular `L` with `L @ L.T = A`. It is NaN unless `A` is positive definite.

    `A` is taken to be symmetric: only its lower triangle is read, and its gradient is symmetric.

    Inputs: `A`.
    """

def linalg_potri(
    A: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """The inverse of `A @ A.T`, where `A` is a lower Cholesky factor. A zero on its diagonal gives NaN.

    Inputs: `A`.
    """

def linalg_slogdet(
    A: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """The sign of the determinant, and the logarithm of its magnitude: 0 and -inf for a singular matrix.

    Inputs: `A`.
    """

def linalg_sumlogdiag(
    A: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """The sum of the logarithms of the diagonal. One matrix gives shape (1,).

    Inputs: `A`.
    """

def linalg_syevd(
    A: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """Eigenvectors as the rows of `U`, and ascending eigenvalues `L`, with `U.T @ diag(L) @ U = A`.

    `A` is taken to be symmetric: only its lower triangle is read, and its gradient is symmetric. The largest element
    of each eigenvector is positive. Eigenvectors have a gradient only where the eigenvalues differ.

    Inputs: `A`.
    """

def linalg_syrk(
    A: _Symbol | None = None, transpose: bool = False, alpha: float = 1, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """`alpha * A @ A.T`, or with `transpose`, `alpha * A.T @ A`.

    Inputs: `A`.

    - `transpose`: bool; default `False`
    - `alpha`: float; default `1`
    """

def linalg_trmm(
    A: _Symbol | None = None, B: _Symbol | None = None, transpose: bool = False, rightside: bool = False,
    lower: bool = True, alpha: float = 1, name: str | None = None, attr: _t.Mapping[str, str] | None = None,
    out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """`alpha * A @ B`, or with `rightside`, `alpha * B @ A`, with `A` transposed if asked.

    Only the `lower` triangle of `A` is read, or else the upper one.

    Inputs: `A`, `B`.

    - `transpose`: bool; default `False`
    - `rightside`: bool; default `False`
    - `lower`: bool; default `True`
    - `alpha`: float; default `1`
    """

def linalg_trsm(
    A: _Symbol | None = None, B: _Symbol | None = None, transpose: bool = False, rightside: bool = False,
    lower: bool = True, alpha: float = 1, name: str | None = None, attr: _t.Mapping[str, str] | None = None,
    out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """The `X` with `A @ X = alpha * B`, or with `rightside`, `X @ A = alpha * B`, with `A` transposed if asked.

    Only the `lower` triangle of `A` is read, or else the upper one. A zero on its diagonal gives NaN.

    Inputs: `A`, `B`.

    - `transpose`: bool; default `False`
    - `rightside`: bool; default `False`
    - `lower`: bool; default `True`
    - `alpha`: float; default `1`
    """

def log(
    data: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """The natural logarithm of each element.

    Inputs: `data`.
    """

def log10(
    data: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """The logarithm of each element to the base 10.

    Inputs: `data`.
    """

def log1p(
    data: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """`log(1 + x)` for each element, accurate near 0 too.

    Inputs: `data`.
    """

def log2(
    data: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """The logarithm of each element to the base 2.

    Inputs: `data`.
    """

def log_softmax(
    data: _Symbol | None = None, axis: int = -1, temperature: float | None = None, dtype: _DType | None = None,
    use_length: bool | None = False, name: str | None = None, attr: _t.Mapping[str, str] | None = None,
    out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """The logarithm of `softmax`, without its underflow.

    Inputs: `data`.

    - `axis`: int; default `-1`
    - `temperature`: float or None; default `None`
    - `dtype`: one of 'float16', 'float32', 'float64' or None; default `None`
    - `use_length`: bool or None; default `False`
    """

def logical_not(
    data: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """1 where an element is 0, and 0 elsewhere.

    Inputs: `data`.
    """

def make_loss(
    data: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """Output `data` and treat it as the loss: each element's gradient is 1, whatever the head gradient.

    Inputs: `data`.
    """

def max(
    data: _Symbol | None = None, axis: _t.Sequence[int] | int | None = None, keepdims: bool = False,
    exclude: bool = False, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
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
    exclude: bool = False, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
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
    exclude: bool = False, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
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

def moments(
    data: _Symbol | None = None, axes: _t.Sequence[int] | int | None = None, keepdims: bool = False,
    name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """The mean and the biased variance over `axes`, or by default over all axes.

    Inputs: `data`.

    - `axes`: tuple of int or None; default `None`
    - `keepdims`: bool; default `False`
    """

def mp_lamb_update_phase1(
    weight: _Symbol | None = None, grad: _Symbol | None = None, mean: _Symbol | None = None,
    var: _Symbol | None = None, weight32: _Symbol | None = None, beta1: float = 0.9, beta2: float = 0.999,
    epsilon: float = 1e-06, t: int | None = None, bias_correction: bool = True, wd: float | None = None,
    rescale_grad: float = 1, clip_gradient: float = -1, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """`lamb_update_phase1` for `weight32`, the master copy of a narrower weight. The direction is float32.

    Inputs: `weight`, `grad`, `mean` (auxiliary state), `var` (auxiliary state), `weight32`.

    - `beta1`: float; default `0.9`
    - `beta2`: float; default `0.999`
    - `epsilon`: float; default `1e-06`
    - `t`: int; required
    - `bias_correction`: bool; default `True`
    - `wd`: float; required
    - `rescale_grad`: float; default `1`
    - `clip_gradient`: float; default `-1`
    """

def mp_lamb_update_phase2(
    weight: _Symbol | None = None, g: _Symbol | None = None, r1: _Symbol | None = None, r2: _Symbol | None = None,
    weight32: _Symbol | None = None, lr: float | None = None, lower_bound: float = -1, upper_bound: float = -1,
    name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """`lamb_update_phase2` in float32 on `weight32`, the master copy of a narrower weight, which it updates too.

    Inputs: `weight`, `g`, `r1`, `r2`, `weight32` (auxiliary state).

    - `lr`: float; required
    - `lower_bound`: float; default `-1`
    - `upper_bound`: float; default `-1`
    """

def mp_nag_mom_update(
    weight: _Symbol | None = None, grad: _Symbol | None = None, mom: _Symbol | None = None,
    weight32: _Symbol | None = None, lr: float | None = None, momentum: float = 0, wd: float = 0,
    rescale_grad: float = 1, clip_gradient: float = -1, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """`nag_mom_update` in float32 on `weight32`, the master copy of a narrower weight, which it updates too.

    The stored `mom` takes its decay term from the new weight.

    Inputs: `weight`, `grad`, `mom` (auxiliary state), `weight32` (auxiliary state).

    - `lr`: float; required
    - `momentum`: float; default `0`
    - `wd`: float; default `0`
    - `rescale_grad`: float; default `1`
    - `clip_gradient`: float; default `-1`
    """

def mp_sgd_mom_update(
    weight: _Symbol | None = None, grad: _Symbol | None = None, mom: _Symbol | None = None,
    weight32: _Symbol | None = None, lr: float | None = None, momentum: float = 0, wd: float = 0,
    rescale_grad: float = 1, clip_gradient: float = -1, lazy_update: bool = True, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """`sgd_mom_update` in float32 on `weight32`, the master copy of a narrower weight, which it updates too.

    Inputs: `weight`, `grad`, `mom` (auxiliary state), `weight32` (auxiliary state).

    - `lr`: float; required
    - `momentum`: float; default `0`
    - `wd`: float; default `0`
    - `rescale_grad`: float; default `1`
    - `clip_gradient`: float; default `-1`
    - `lazy_update`: bool; default `True`
    """

def mp_sgd_update(
    weight: _Symbol | None = None, grad: _Symbol | None = None, weight32: _Symbol | None = None,
    lr: float | None = None, wd: float = 0, rescale_grad: float = 1, clip_gradient: float = -1,
    lazy_update: bool = True, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """`sgd_update` in float32 on `weight32`, the master copy of a narrower weight, which it updates too.

    Inputs: `weight`, `grad`, `weight32` (auxiliary state).

    - `lr`: float; required
    - `wd`: float; default `0`
    - `rescale_grad`: float; default `1`
    - `clip_gradient`: float; default `-1`
    - `lazy_update`: bool; default `True`
    """

def multi_all_finite(
    *data: _Symbol, num_arrays: int = 1, init_output: bool = True, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """`all_finite` over `num_arrays` arrays together.

    Inputs: `*data`.

    - `num_arrays`: int (from 1 to 100000); default `1`
    - `init_output`: bool; default `True`
    """

def multi_lars(
    lrs: _Symbol | None = None, weights_sum_sq: _Symbol | None = None, grads_sum_sq: _Symbol | None = None,
    wds: _Symbol | None = None, eta: float | None = None, eps: float | None = None, rescale_grad: float = 1,
    name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """Each layer's rate under LARS: `lrs * eta * w / (rescale_grad * g + wds * w + eps)`.

    `w` and `g` are the square roots of `weights_sum_sq` and `grads_sum_sq`. Where either is 0 the rate stays `lrs`.

    Inputs: `lrs`, `weights_sum_sq`, `grads_sum_sq`, `wds`.

    - `eta`: float; required
    - `eps`: float; required
    - `rescale_grad`: float; default `1`
    """

def multi_mp_sgd_mom_update(
    *data: _Symbol, lrs: _t.Sequence[float] | float | None = None, wds: _t.Sequence[float] | float | None = None,
    momentum: float = 0, rescale_grad: float = 1, clip_gradient: float = -1, num_weights: int = 1,
    name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """`multi_sgd_mom_update` with master copies. Each weight has `weight, grad, mom, weight32`.

    Inputs: `*data`.

    - `lrs`: tuple of float; required
    - `wds`: tuple of float; required
    - `momentum`: float; default `0`
    - `rescale_grad`: float; default `1`
    - `clip_gradient`: float; default `-1`
    - `num_weights`: int (from 1 to 10000); default `1`
    """

def multi_mp_sgd_update(
    *data: _Symbol, lrs: _t.Sequence[float] | float | None = None, wds: _t.Sequence[float] | float | None = None,
    rescale_grad: float = 1, clip_gradient: float = -1, num_weights: int = 1, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """`multi_sgd_update` with a float32 master copy: each weight's inputs are `weight, grad, weight32`.

    Inputs: `*data`.

    - `lrs`: tuple of float; required
    - `wds`: tuple of float; required
    - `rescale_grad`: float; default `1`
    - `clip_gradient`: float; default `-1`
    - `num_weights`: int (from 1 to 10000); default `1`
    """

def multi_sgd_mom_update(
    *data: _Symbol, lrs: _t.Sequence[float] | float | None = None, wds: _t.Sequence[float] | float | None = None,
    momentum: float = 0, rescale_grad: float = 1, clip_gradient: float = -1, num_weights: int = 1,
    name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """`sgd_mom_update` for `num_weights` weights. Each one's inputs are `weight, grad, mom`.

    Inputs: `*data`.

    - `lrs`: tuple of float; required
    - `wds`: tuple of float; required
    - `momentum`: float; default `0`
    - `rescale_grad`: float; default `1`
    - `clip_gradient`: float; default `-1`
    - `num_weights`: int (from 1 to 10000); default `1`
    """

def multi_sgd_update(
    *data: _Symbol, lrs: _t.Sequence[float] | float | None = None, wds: _t.Sequence[float] | float | None = None,
    rescale_grad: float = 1, clip_gradient: float = -1, num_weights: int = 1, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """`sgd_update` for `num_weights` weights. Each one's inputs are `weight, grad`.

    Inputs: `*data`.

    - `lrs`: tuple of float; required
    - `wds`: tuple of float; required
    - `rescale_grad`: float; default `1`
    - `clip_gradient`: float; default `-1`
    - `num_weights`: int (from 1 to 10000); default `1`
    """

def multi_sum_sq(
    *data: _Symbol, num_arrays: int | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None,
    out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """The sum of the squares of each array, as a float32 vector.

    Inputs: `*data`.

    - `num_arrays`: int (from 1 to 100000); required
    """

def nag_mom_update(
    weight: _Symbol | None = None, grad: _Symbol | None = None, mom: _Symbol | None = None, lr: float | None = None,
    momentum: float = 0, wd: float = 0, rescale_grad: float = 1, clip_gradient: float = -1, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """Nesterov's momentum: `weight + momentum * mom - step`, after `mom = momentum * mom - step`.

    `step` is `lr * (clip(rescale_grad * grad) + wd * weight)`.

    Inputs: `weight`, `grad`, `mom` (auxiliary state).

    - `lr`: float; required
    - `momentum`: float; default `0`
    - `wd`: float; default `0`
    - `rescale_grad`: float; default `1`
    - `clip_gradient`: float; default `-1`
    """

def nanprod(
    data: _Symbol | None = None, axis: _t.Sequence[int] | int | None = None, keepdims: bool = False,
    exclude: bool = False, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """The product of the elements that are not NaN.

    It reduces over `axis`, over all other axes with `exclude`, and by default over all.
    `keepdims` leaves them with extent 1. A full reduction has shape (1,).

    Inputs: `data`.

    - `axis`: tuple of int or None; default `None`
    - `keepdims`: bool; default `False`
    - `exclude`: bool; default `False`
    """

def nansum(
    data: _Symbol | None = None, axis: _t.Sequence[int] | int | None = None, keepdims: bool = False,
    exclude: bool = False, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """The sum of the elements that are not NaN.

    It reduces over `axis`, over all other axes with `exclude`, and by default over all.
    `keepdims` leaves them with extent 1. A full reduction has shape (1,).

    Inputs: `data`.

    - `axis`: tuple of int or None; default `None`
    - `keepdims`: bool; default `False`
    - `exclude`: bool; default `False`
    """

def negative(
    data: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """`-x` for each element.

    Inputs: `data`.
    """

def norm(
    data: _Symbol | None = None, ord: int = 2, axis: _t.Sequence[int] | int | None = None,
    out_dtype: _DType | None = None, keepdims: bool = False, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """The sum of the magnitudes (`ord` 1) or the root of the sum of squares (`ord` 2), over `axis` or over all axes.

    The result has the data's dtype unless `out_dtype` is given. The gradient of a norm of 0 is 0.

    Inputs: `data`.

    - `ord`: int (from 1 to 2); default `2`
    - `axis`: tuple of int or None; default `None`
    - `out_dtype`: one of 'float16', 'float32', 'float64', 'int8', 'int32', 'int64', 'uint8', 'bool' or None; default `None`
    - `keepdims`: bool; default `False`
    """

def normal(
    loc: float = 0, scale: float = 1, shape: _t.Sequence[int] | int | None = None, ctx: _t.Any = '',
    dtype: _DType = 'None', name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """Normally distributed numbers with mean `loc` and standard deviation `scale`.

    `dtype` is float32 by default. In a graph, the result's users may decide `shape`.

    Inputs: none.

    - `loc`: float; default `0`
    - `scale`: float (at least 0); default `1`
    - `shape`: tuple of int (at least 0) or None; default `None`
    - `ctx`: str; default `''`
    - `dtype`: one of 'None', 'float16', 'float32', 'float64'; default `'None'`
    """

def one_hot(
    indices: _Symbol | None = None, depth: int | None = None, on_value: int | float = 1, off_value: int | float = 0,
    dtype: _DType = 'float32', name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """A new last axis of extent `depth`, with `on_value` at each index and `off_value` elsewhere.

    An index out of range gives `off_value` throughout.

    Inputs: `indices`.

    - `depth`: int (at least 0); required
    - `on_value`: number; default `1`
    - `off_value`: number; default `0`
    - `dtype`: one of 'float16', 'float32', 'float64', 'int8', 'int32', 'int64', 'uint8', 'bool'; default `'float32'`
    """

def ones_like(
    data: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """Ones with the input's shape and dtype.

    Inputs: `data`.
    """

pad = Pad

pick = choose_element_0index

def preloaded_multi_mp_sgd_mom_update(
    *data: _Symbol, momentum: float = 0, rescale_grad: float = 1, clip_gradient: float = -1, num_weights: int = 1,
    name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """`preloaded_multi_sgd_mom_update` with master copies. Each weight has `weight, grad, mom, weight32`.

    Inputs: `*data`.

    - `momentum`: float; default `0`
    - `rescale_grad`: float; default `1`
    - `clip_gradient`: float; default `-1`
    - `num_weights`: int (from 1 to 10000); default `1`
    """

def preloaded_multi_mp_sgd_update(
    *data: _Symbol, rescale_grad: float = 1, clip_gradient: float = -1, num_weights: int = 1, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """`preloaded_multi_sgd_update` with a float32 master copy: each weight's inputs are `weight, grad, weight32`.

    Inputs: `*data`.

    - `rescale_grad`: float; default `1`
    - `clip_gradient`: float; default `-1`
    - `num_weights`: int (from 1 to 10000); default `1`
    """

def preloaded_multi_sgd_mom_update(
    *data: _Symbol, momentum: float = 0, rescale_grad: float = 1, clip_gradient: float = -1, num_weights: int = 1,
    name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """`sgd_mom_update` for `num_weights` weights. Each one's inputs are `weight, grad, mom`.

    After them come two float32 vectors: each weight's `lr`, and each one's `wd`.

    Inputs: `*data`.

    - `momentum`: float; default `0`
    - `rescale_grad`: float; default `1`
    - `clip_gradient`: float; default `-1`
    - `num_weights`: int (from 1 to 10000); default `1`
    """

def preloaded_multi_sgd_update(
    *data: _Symbol, rescale_grad: float = 1, clip_gradient: float = -1, num_weights: int = 1, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """`sgd_update` for `num_weights` weights. Each one's inputs are `weight, grad`.

    After them come two float32 vectors: each weight's `lr`, and each one's `wd`.

    Inputs: `*data`.

    - `rescale_grad`: float; default `1`
    - `clip_gradient`: float; default `-1`
    - `num_weights`: int (from 1 to 10000); default `1`
    """

def prod(
    data: _Symbol | None = None, axis: _t.Sequence[int] | int | None = None, keepdims: bool = False,
    exclude: bool = False, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """The product, in the data's dtype.

    It reduces over `axis`, over all other axes with `exclude`, and by default over all.
    `keepdims` leaves them with extent 1. A full reduction has shape (1,).

    Inputs: `data`.

    - `axis`: tuple of int or None; default `None`
    - `keepdims`: bool; default `False`
    - `exclude`: bool; default `False`
    """

def radians(
    data: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """Each element converted from degrees to radians.

    Inputs: `data`.
    """

def random_exponential(
    lam: float = 1, shape: _t.Sequence[int] | int | None = None, ctx: _t.Any = '', dtype: _DType = 'None',
    name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """Exponentially distributed numbers with the rate `lam`, and so the mean `1 / lam`.

    `dtype` is float32 by default. In a graph, the result's users may decide `shape`.

    Inputs: none.

    - `lam`: float; default `1`
    - `shape`: tuple of int (at least 0) or None; default `None`
    - `ctx`: str; default `''`
    - `dtype`: one of 'None', 'float16', 'float32', 'float64'; default `'None'`
    """

def random_gamma(
    alpha: float = 1, beta: float = 1, shape: _t.Sequence[int] | int | None = None, ctx: _t.Any = '',
    dtype: _DType = 'None', name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """Gamma-distributed numbers with the shape parameter `alpha` and the scale `beta`. Their mean is `alpha * beta`.

    `dtype` is float32 by default. In a graph, the result's users may decide `shape`.

    Inputs: none.

    - `alpha`: float; default `1`
    - `beta`: float; default `1`
    - `shape`: tuple of int (at least 0) or None; default `None`
    - `ctx`: str; default `''`
    - `dtype`: one of 'None', 'float16', 'float32', 'float64'; default `'None'`
    """

def random_generalized_negative_binomial(
    mu: float = 1, alpha: float = 1, shape: _t.Sequence[int] | int | None = None, ctx: _t.Any = '',
    dtype: _DType = 'None', name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """Negative binomial counts with the mean `mu` and the variance `mu + alpha * mu ** 2`, as floats.

    `dtype` is float32 by default. In a graph, the result's users may decide `shape`.

    Inputs: none.

    - `mu`: float (at least 0); default `1`
    - `alpha`: float (at least 0); default `1`
    - `shape`: tuple of int (at least 0) or None; default `None`
    - `ctx`: str; default `''`
    - `dtype`: one of 'None', 'float16', 'float32', 'float64'; default `'None'`
    """

def random_negative_binomial(
    k: int = 1, p: float = 1, shape: _t.Sequence[int] | int | None = None, ctx: _t.Any = '', dtype: _DType = 'None',
    name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """How many trials fail before `k` have succeeded, when each succeeds with the chance `p`, as floats.

    `dtype` is float32 by default. In a graph, the result's users may decide `shape`.

    Inputs: none.

    - `k`: int (at least 0); default `1`
    - `p`: float (from 0 to 1); default `1`
    - `shape`: tuple of int (at least 0) or None; default `None`
    - `ctx`: str; default `''`
    - `dtype`: one of 'None', 'float16', 'float32', 'float64'; default `'None'`
    """

random_normal = normal

def random_pdf_dirichlet(
    sample: _Symbol | None = None, alpha: _Symbol | None = None, is_log: bool = False, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """The Dirichlet density. The last axis of `sample` and of `alpha` holds one vector, and the result lacks it.

    The parameters have one shape. `sample` starts with it, and any further axes hold several samples for each
    distribution. Outside the distribution's range the density is 0. `is_log` gives the logarithm.

    Inputs: `sample`, `alpha`.

    - `is_log`: bool; default `False`
    """

def random_pdf_exponential(
    sample: _Symbol | None = None, lam: _Symbol | None = None, is_log: bool = False, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """The exponential density with the rate `lam`.

    The parameters have one shape. `sample` starts with it, and any further axes hold several samples for each
    distribution. Outside the distribution's range the density is 0. `is_log` gives the logarithm.

    Inputs: `sample`, `lam`.

    - `is_log`: bool; default `False`
    """

def random_pdf_gamma(
    sample: _Symbol | None = None, alpha: _Symbol | None = None, beta: _Symbol | None = None, is_log: bool = False,
    name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """The gamma density with the shape parameter `alpha` and the rate `beta`: the inverse of `random_gamma`'s scale.

    The parameters have one shape. `sample` starts with it, and any further axes hold several samples for each
    distribution. Outside the distribution's range the density is 0. `is_log` gives the logarithm.

    Inputs: `sample`, `alpha`, `beta`.

    - `is_log`: bool; default `False`
    """

def random_pdf_generalized_negative_binomial(
    sample: _Symbol | None = None, mu: _Symbol | None = None, alpha: _Symbol | None = None, is_log: bool = False,
    name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """The chance of each count under `random_generalized_negative_binomial`, for `alpha` above 0.

    No gradient passes to the counts.

    The parameters have one shape. `sample` starts with it, and any further axes hold several samples for each
    distribution. Outside the distribution's range the density is 0. `is_log` gives the logarithm.

    Inputs: `sample`, `mu`, `alpha`.

    - `is_log`: bool; default `False`
    """

def random_pdf_negative_binomial(
    sample: _Symbol | None = None, k: _Symbol | None = None, p: _Symbol | None = None, is_log: bool = False,
    name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """The chance of each count under `random_negative_binomial`. No gradient passes to the counts.

    The parameters have one shape. `sample` starts with it, and any further axes hold several samples for each
    distribution. Outside the distribution's range the density is 0. `is_log` gives the logarithm.

    Inputs: `sample`, `k`, `p`.

    - `is_log`: bool; default `False`
    """

def random_pdf_normal(
    sample: _Symbol | None = None, mu: _Symbol | None = None, sigma: _Symbol | None = None, is_log: bool = False,
    name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """The normal density with mean `mu` and standard deviation `sigma`.

    The parameters have one shape. `sample` starts with it, and any further axes hold several samples for each
    distribution. Outside the distribution's range the density is 0. `is_log` gives the logarithm.

    Inputs: `sample`, `mu`, `sigma`.

    - `is_log`: bool; default `False`
    """

def random_pdf_poisson(
    sample: _Symbol | None = None, lam: _Symbol | None = None, is_log: bool = False, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """The chance of each count, when their mean is `lam`. No gradient passes to the counts.

    The parameters have one shape. `sample` starts with it, and any further axes hold several samples for each
    distribution. Outside the distribution's range the density is 0. `is_log` gives the logarithm.

    Inputs: `sample`, `lam`.

    - `is_log`: bool; default `False`
    """

def random_pdf_uniform(
    sample: _Symbol | None = None, low: _Symbol | None = None, high: _Symbol | None = None, is_log: bool = False,
    name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """The uniform density between `low` and `high`: `1 / (high - low)`.

    The parameters have one shape. `sample` starts with it, and any further axes hold several samples for each
    distribution. Outside the distribution's range the density is 0. `is_log` gives the logarithm.

    Inputs: `sample`, `low`, `high`.

    - `is_log`: bool; default `False`
    """

def random_poisson(
    lam: float = 1, shape: _t.Sequence[int] | int | None = None, ctx: _t.Any = '', dtype: _DType = 'None',
    name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """Poisson-distributed counts with the mean `lam`, as floats.

    `dtype` is float32 by default. In a graph, the result's users may decide `shape`.

    Inputs: none.

    - `lam`: float (at least 0); default `1`
    - `shape`: tuple of int (at least 0) or None; default `None`
    - `ctx`: str; default `''`
    - `dtype`: one of 'None', 'float16', 'float32', 'float64'; default `'None'`
    """

def random_randint(
    low: int | None = None, high: int | None = None, shape: _t.Sequence[int] | int | None = None, ctx: _t.Any = '',
    dtype: _DType = 'None', name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """Whole numbers from `low` up to, but not including, `high`. `dtype` is int32 by default.

    Inputs: none.

    - `low`: int; required
    - `high`: int; required
    - `shape`: tuple of int (at least 0) or None; default `None`
    - `ctx`: str; default `''`
    - `dtype`: one of 'None', 'int8', 'int32', 'int64', 'uint8'; default `'None'`
    """

def random_uniform(
    low: float = 0, high: float = 1, shape: _t.Sequence[int] | int | None = None, ctx: _t.Any = '',
    dtype: _DType = 'None', name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """Numbers spread evenly from `low` up to, but not including, `high`.

    `dtype` is float32 by default. In a graph, the result's users may decide `shape`.

    Inputs: none.

    - `low`: float; default `0`
    - `high`: float; default `1`
    - `shape`: tuple of int (at least 0) or None; default `None`
    - `ctx`: str; default `''`
    - `dtype`: one of 'None', 'float16', 'float32', 'float64'; default `'None'`
    """

def ravel_multi_index(
    data: _Symbol | None = None, shape: _t.Sequence[int] | int | None = None, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """The row-major position in `shape` of each column of coordinates. The first extent plays no part.

    Inputs: `data`.

    - `shape`: tuple of int; required
    """

def rcbrt(
    data: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """`1 / cbrt(x)` for each element.

    Inputs: `data`.
    """

def reciprocal(
    data: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """`1 / x` for each element.

    Inputs: `data`.
    """

def relu(
    data: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """`max(x, 0)` for each element. NaN stays NaN.

    Inputs: `data`.
    """

def repeat(
    data: _Symbol | None = None, repeats: int | None = None, axis: int | None = None, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """Repeat each element `repeats` times in a row along `axis`, or by default in the flattened data.

    Inputs: `data`.

    - `repeats`: int (at least 0); required
    - `axis`: int or None; default `None`
    """

def reset_arrays(
    *data: _Symbol, num_arrays: int | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None,
    out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """Fill `num_arrays` arrays with zeros, in place. It has no output.

    Inputs: `*data`.

    - `num_arrays`: int (from 1 to 100000); required
    """

reshape = Reshape

def reshape_like(
    lhs: _Symbol | None = None, rhs: _Symbol | None = None, lhs_begin: int | None = None, lhs_end: int | None = None,
    rhs_begin: int | None = None, rhs_end: int | None = None, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """`lhs`, with its axes `lhs_begin:lhs_end` reshaped to the axes `rhs_begin:rhs_end` of `rhs`.

    Negative bounds count from the end, and by default all axes take part.

    Inputs: `lhs`, `rhs`.

    - `lhs_begin`: int or None; default `None`
    - `lhs_end`: int or None; default `None`
    - `rhs_begin`: int or None; default `None`
    - `rhs_end`: int or None; default `None`
    """

reverse = flip

def rint(
    data: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """Round each element to the nearest whole number, and halves down. The gradient is 0.

    Inputs: `data`.
    """

def rmsprop_update(
    weight: _Symbol | None = None, grad: _Symbol | None = None, n: _Symbol | None = None, lr: float | None = None,
    gamma1: float = 0.95, epsilon: float = 1e-08, wd: float = 0, rescale_grad: float = 1, clip_gradient: float = -1,
    clip_weights: float = -1, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """`weight - lr * g / sqrt(n + epsilon)`, kept within `clip_weights` of 0 unless that is negative.

    First `n = gamma1 * n + (1 - gamma1) * g * g`, where `g = clip(rescale_grad * grad + wd * weight)`.

    Inputs: `weight`, `grad`, `n` (auxiliary state).

    - `lr`: float; required
    - `gamma1`: float; default `0.95`
    - `epsilon`: float; default `1e-08`
    - `wd`: float; default `0`
    - `rescale_grad`: float; default `1`
    - `clip_gradient`: float; default `-1`
    - `clip_weights`: float; default `-1`
    """

def rmspropalex_update(
    weight: _Symbol | None = None, grad: _Symbol | None = None, n: _Symbol | None = None, g: _Symbol | None = None,
    delta: _Symbol | None = None, lr: float | None = None, gamma1: float = 0.95, gamma2: float = 0.9,
    epsilon: float = 1e-08, wd: float = 0, rescale_grad: float = 1, clip_gradient: float = -1,
    clip_weights: float = -1, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """Graves's RMSProp: `weight + delta`, kept within `clip_weights` of 0 unless that is negative.

    With `d = clip(rescale_grad * grad + wd * weight)`, `n` and `g` keep `gamma1` of themselves and take the rest from
    `d * d` and `d`. Then `delta = gamma2 * delta - lr * d / sqrt(n - g * g + epsilon)`.

    Inputs: `weight`, `grad`, `n` (auxiliary state), `g` (auxiliary state), `delta` (auxiliary state).

    - `lr`: float; required
    - `gamma1`: float; default `0.95`
    - `gamma2`: float; default `0.9`
    - `epsilon`: float; default `1e-08`
    - `wd`: float; default `0`
    - `rescale_grad`: float; default `1`
    - `clip_gradient`: float; default `-1`
    - `clip_weights`: float; default `-1`
    """

def round(
    data: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """Round each element to the nearest whole number, and halves away from 0. The gradient is 0.

    Inputs: `data`.
    """

def rsqrt(
    data: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """`1 / sqrt(x)` for each element.

    Inputs: `data`.
    """

def sample_exponential(
    lam: _Symbol | None = None, shape: _t.Sequence[int] | int | None = (), dtype: _DType = 'None',
    name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """Exponentially distributed numbers with the rate `lam`, and so the mean `1 / lam`.

    The parameters are tensors of one shape, and `shape` numbers are drawn for each of their elements.

    Inputs: `lam`.

    - `shape`: tuple of int (at least 0) or None; default `()`
    - `dtype`: one of 'None', 'float16', 'float32', 'float64'; default `'None'`
    """

def sample_gamma(
    alpha: _Symbol | None = None, beta: _Symbol | None = None, shape: _t.Sequence[int] | int | None = (),
    dtype: _DType = 'None', name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """Gamma-distributed numbers with the shape parameter `alpha` and the scale `beta`. Their mean is `alpha * beta`.

    The parameters are tensors of one shape, and `shape` numbers are drawn for each of their elements.

    Inputs: `alpha`, `beta`.

    - `shape`: tuple of int (at least 0) or None; default `()`
    - `dtype`: one of 'None', 'float16', 'float32', 'float64'; default `'None'`
    """

def sample_generalized_negative_binomial(
    mu: _Symbol | None = None, alpha: _Symbol | None = None, shape: _t.Sequence[int] | int | None = (),
    dtype: _DType = 'None', name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """Negative binomial counts with the mean `mu` and the variance `mu + alpha * mu ** 2`, as floats.

    The parameters are tensors of one shape, and `shape` numbers are drawn for each of their elements.

    Inputs: `mu`, `alpha`.

    - `shape`: tuple of int (at least 0) or None; default `()`
    - `dtype`: one of 'None', 'float16', 'float32', 'float64'; default `'None'`
    """

def sample_multinomial(
    data: _Symbol | None = None, shape: _t.Sequence[int] | int | None = (), get_prob: bool = False,
    dtype: _DType = 'int32', name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """Draw `shape` indices from each row of probabilities along the last axis of `data`.

    A row that does not sum to 1 counts as scaled so that it does. `get_prob` adds a second output: the logarithm of
    the element of `data` at each index, through which a gradient passes, as policy gradients need.

    Inputs: `data`.

    - `shape`: tuple of int (at least 0) or None; default `()`
    - `get_prob`: bool; default `False`
    - `dtype`: one of 'float16', 'float32', 'float64', 'int8', 'int32', 'int64', 'uint8'; default `'int32'`
    """

def sample_negative_binomial(
    k: _Symbol | None = None, p: _Symbol | None = None, shape: _t.Sequence[int] | int | None = (),
    dtype: _DType = 'None', name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """How many trials fail before `k` have succeeded, when each succeeds with the chance `p`, as floats.

    The parameters are tensors of one shape, and `shape` numbers are drawn for each of their elements.

    Inputs: `k`, `p`.

    - `shape`: tuple of int (at least 0) or None; default `()`
    - `dtype`: one of 'None', 'float16', 'float32', 'float64'; default `'None'`
    """

def sample_normal(
    mu: _Symbol | None = None, sigma: _Symbol | None = None, shape: _t.Sequence[int] | int | None = (),
    dtype: _DType = 'None', name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """Normally distributed numbers with mean `loc` and standard deviation `scale`.

    The parameters are tensors of one shape, and `shape` numbers are drawn for each of their elements. They are named `mu` and `sigma` here.

    Inputs: `mu`, `sigma`.

    - `shape`: tuple of int (at least 0) or None; default `()`
    - `dtype`: one of 'None', 'float16', 'float32', 'float64'; default `'None'`
    """

def sample_poisson(
    lam: _Symbol | None = None, shape: _t.Sequence[int] | int | None = (), dtype: _DType = 'None',
    name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """Poisson-distributed counts with the mean `lam`, as floats.

    The parameters are tensors of one shape, and `shape` numbers are drawn for each of their elements.

    Inputs: `lam`.

    - `shape`: tuple of int (at least 0) or None; default `()`
    - `dtype`: one of 'None', 'float16', 'float32', 'float64'; default `'None'`
    """

def sample_uniform(
    low: _Symbol | None = None, high: _Symbol | None = None, shape: _t.Sequence[int] | int | None = (),
    dtype: _DType = 'None', name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """Numbers spread evenly from `low` up to, but not including, `high`.

    The parameters are tensors of one shape, and `shape` numbers are drawn for each of their elements.

    Inputs: `low`, `high`.

    - `shape`: tuple of int (at least 0) or None; default `()`
    - `dtype`: one of 'None', 'float16', 'float32', 'float64'; default `'None'`
    """

def scatter_nd(
    data: _Symbol | None = None, indices: _Symbol | None = None, shape: _t.Sequence[int] | int | None = None,
    name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """Zeros of `shape`, with `data` at the places that `gather_nd` would read. The last write to a place stays.

    Inputs: `data`, `indices`.

    - `shape`: tuple of int (at least 0); required
    """

def sgd_mom_update(
    weight: _Symbol | None = None, grad: _Symbol | None = None, mom: _Symbol | None = None, lr: float | None = None,
    momentum: float = 0, wd: float = 0, rescale_grad: float = 1, clip_gradient: float = -1, lazy_update: bool = True,
    name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """`weight + mom`, after `mom = momentum * mom - lr * (clip(rescale_grad * grad) + wd * weight)`.

    Inputs: `weight`, `grad`, `mom` (auxiliary state).

    - `lr`: float; required
    - `momentum`: float; default `0`
    - `wd`: float; default `0`
    - `rescale_grad`: float; default `1`
    - `clip_gradient`: float; default `-1`
    - `lazy_update`: bool; default `True`
    """

def sgd_update(
    weight: _Symbol | None = None, grad: _Symbol | None = None, lr: float | None = None, wd: float = 0,
    rescale_grad: float = 1, clip_gradient: float = -1, lazy_update: bool = True, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """`weight - lr * (g + wd * weight)`, where `g = clip(rescale_grad * grad)`.

    Like all update operators it returns the new weight, so pass `out=weight`. `clip` keeps a number within
    `clip_gradient` of 0, unless that is negative. `lazy_update` concerns only sparse gradients.

    Inputs: `weight`, `grad`.

    - `lr`: float; required
    - `wd`: float; default `0`
    - `rescale_grad`: float; default `1`
    - `clip_gradient`: float; default `-1`
    - `lazy_update`: bool; default `True`
    """

def shape_array(
    data: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """The shape of the data, as an int64 vector.

    Inputs: `data`.
    """

def shuffle(
    data: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """The input in a random order along its first axis.

    Inputs: `data`.
    """

def sigmoid(
    data: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """`1 / (1 + exp(-x))` for each element.

    Inputs: `data`.
    """

def sign(
    data: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """-1, 0 or 1 for each element. NaN stays NaN, and the gradient is 0.

    Inputs: `data`.
    """

def signsgd_update(
    weight: _Symbol | None = None, grad: _Symbol | None = None, lr: float | None = None, wd: float = 0,
    rescale_grad: float = 1, clip_gradient: float = -1, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """`(1 - lr * wd) * weight - lr * sign(grad)`. `rescale_grad` and `clip_gradient` play no part in a sign.

    Inputs: `weight`, `grad`.

    - `lr`: float; required
    - `wd`: float; default `0`
    - `rescale_grad`: float; default `1`
    - `clip_gradient`: float; default `-1`
    """

def signum_update(
    weight: _Symbol | None = None, grad: _Symbol | None = None, mom: _Symbol | None = None, lr: float | None = None,
    momentum: float = 0, wd: float = 0, rescale_grad: float = 1, clip_gradient: float = -1, wd_lh: float = 0,
    name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """`(1 - lr * wd_lh) * weight + lr * sign(mom)`.

    First, `mom = momentum * mom - (1 - momentum) * (clip(rescale_grad * grad) + wd * weight)`.

    Inputs: `weight`, `grad`, `mom` (auxiliary state).

    - `lr`: float; required
    - `momentum`: float; default `0`
    - `wd`: float; default `0`
    - `rescale_grad`: float; default `1`
    - `clip_gradient`: float; default `-1`
    - `wd_lh`: float; default `0`
    """

def sin(
    data: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """The sine of each element, an angle in radians.

    Inputs: `data`.
    """

def sinh(
    data: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """The hyperbolic sine of each element.

    Inputs: `data`.
    """

def size_array(
    data: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """The number of elements in the data, as int64 of shape (1,).

    Inputs: `data`.
    """

slice = crop

def slice_axis(
    data: _Symbol | None = None, axis: int | None = None, begin: int | None = None, end: int | None = None,
    name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """The elements from `begin` up to `end` along `axis`. Negative ones count from the end, and None is the end.

    Inputs: `data`.

    - `axis`: int; required
    - `begin`: int; required
    - `end`: int or None; required
    """

def slice_like(
    data: _Symbol | None = None, shape_like: _Symbol | None = None, axes: _t.Sequence[int] | int = (),
    name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """The leading part of `data` that has the extents of `shape_like` on `axes`, or by default on all axes.

    A negative axis counts from the end of `data`, for both inputs.

    Inputs: `data`, `shape_like`.

    - `axes`: tuple of int; default `()`
    """

def smooth_l1(
    data: _Symbol | None = None, scalar: float = 1, name: str | None = None, attr: _t.Mapping[str, str] | None = None,
    out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """With `s` for `scalar`: `(s * x) ** 2 / 2` where `abs(x) <= 1 / s ** 2`, and else `abs(x) - 0.5 / s ** 2`.

    Inputs: `data`.

    - `scalar`: float; default `1`
    """

def softmax(
    data: _Symbol | None = None, length: _Symbol | None = None, axis: int = -1, temperature: float | None = None,
    dtype: _DType | None = None, use_length: bool | None = False, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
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

def softmax_cross_entropy(
    data: _Symbol | None = None, label: _Symbol | None = None, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """The sum over the batch of `-log_softmax(data)` at each sample's class in `label`, of shape (1,).

    `data` is (batch, classes). A class out of range is clipped.

    Inputs: `data`, `label`.
    """

def softmin(
    data: _Symbol | None = None, axis: int = -1, temperature: float | None = None, dtype: _DType | None = None,
    use_length: bool | None = False, name: str | None = None, attr: _t.Mapping[str, str] | None = None,
    out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """The `softmax` of `-data`.

    Inputs: `data`.

    - `axis`: int; default `-1`
    - `temperature`: float or None; default `None`
    - `dtype`: one of 'float16', 'float32', 'float64' or None; default `None`
    - `use_length`: bool or None; default `False`
    """

def softsign(
    data: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """`x / (1 + abs(x))` for each element.

    Inputs: `data`.
    """

def sort(
    data: _Symbol | None = None, axis: int | None = -1, is_ascend: bool = True, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """The elements in order along `axis`, or flattened if that is None. NaN counts as the largest.

    Inputs: `data`.

    - `axis`: int or None; default `-1`
    - `is_ascend`: bool; default `True`
    """

def space_to_depth(
    data: _Symbol | None = None, block_size: int | None = None, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """Gather each block of `block_size` by `block_size` pixels into channels: the inverse of `depth_to_space`.

    Inputs: `data`.

    - `block_size`: int (at least 1); required
    """

split = SliceChannel

def sqrt(
    data: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """The square root of each element.

    Inputs: `data`.
    """

def square(
    data: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """`x * x` for each element.

    Inputs: `data`.
    """

def squeeze(
    data: _Symbol | None = None, axis: _t.Sequence[int] | int | None = None, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """Remove the axes in `axis`, which must have extent 1, or else all such axes. One axis always remains.

    Inputs: `data`.

    - `axis`: tuple of int or None; default `None`
    """

def stack(
    *data: _Symbol, axis: int = 0, num_args: int | None = None, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """Join inputs of one shape along a new axis, which becomes axis number `axis` of the result.

    Inputs: `*data`.

    - `axis`: int; default `0`
    - `num_args`: int (from 1 to 100000); counted for you
    """

stop_gradient = BlockGrad

def sum(
    data: _Symbol | None = None, axis: _t.Sequence[int] | int | None = None, keepdims: bool = False,
    exclude: bool = False, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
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

swapaxes = SwapAxis

def take(
    a: _Symbol | None = None, indices: _Symbol | None = None, axis: int = 0,
    mode: _t.Literal['clip', 'raise', 'wrap'] = 'clip', name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """The slices of `a` along `axis` at `indices`, whose axes take the place of that one.

    An index out of range is clipped, wrapped round or, with `mode` "raise", an error when the graph runs.

    Inputs: `a`, `indices`.

    - `axis`: int; default `0`
    - `mode`: one of 'clip', 'raise', 'wrap'; default `'clip'`
    """

def tan(
    data: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """The tangent of each element, an angle in radians.

    Inputs: `data`.
    """

def tanh(
    data: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """The hyperbolic tangent of each element.

    Inputs: `data`.
    """

def tile(
    data: _Symbol | None = None, reps: _t.Sequence[int] | int | None = None, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """Lay `reps[i]` copies of the data side by side along axis `i`. The shorter of the two gets leading ones.

    Inputs: `data`.

    - `reps`: tuple of int (at least 0); required
    """

def topk(
    data: _Symbol | None = None, axis: int | None = -1, k: int = 1,
    ret_typ: _t.Literal['both', 'indices', 'mask', 'value'] = 'indices', is_ascend: bool = False,
    dtype: _DType = 'float32', name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """The `k` largest elements along `axis` in order, or with `is_ascend` the smallest. A `k` below 1 takes all.

    `ret_typ` chooses their "indices", of `dtype`; their "value"; "both", values first; or a "mask" that is like the
    data, with ones at their places. An `axis` of None flattens the data. Ties and NaN are ordered as by `argsort`.

    Inputs: `data`.

    - `axis`: int or None; default `-1`
    - `k`: int; default `1`
    - `ret_typ`: one of 'both', 'indices', 'mask', 'value'; default `'indices'`
    - `is_ascend`: bool; default `False`
    - `dtype`: one of 'float16', 'float32', 'float64', 'int8', 'int32', 'int64', 'uint8', 'bool'; default `'float32'`
    """

def transpose(
    data: _Symbol | None = None, axes: _t.Sequence[int] | int = (), name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """Reorder the axes: axis `i` of the result is axis `axes[i]` of the data. By default they are reversed.

    Inputs: `data`.

    - `axes`: tuple of int; default `()`
    """

def trunc(
    data: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """Round each element towards 0. The gradient is 0.

    Inputs: `data`.
    """

uniform = random_uniform

def unravel_index(
    data: _Symbol | None = None, shape: _t.Sequence[int] | int | None = None, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """The coordinates in `shape` of each row-major position, along a new first axis. The first extent plays no part.

    Inputs: `data`.

    - `shape`: tuple of int; required
    """

def where(
    condition: _Symbol | None = None, x: _Symbol | None = None, y: _Symbol | None = None, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """`x` where `condition` is not 0, and `y` elsewhere.

    `condition` may have any dtype. It has the shape of `x` and `y`, or is a vector that chooses whole rows.

    Inputs: `condition`, `x`, `y`.
    """

def zeros_like(
    data: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """Zeros with the input's shape and dtype.

    Inputs: `data`.
    """
