"""Signatures for editors and type checkers. Generated: `python -m graphc._ops.manual`."""

# ruff: noqa
# fmt: off
import typing as _t

from numpy.typing import DTypeLike as _DType

from graphc.symbol import Symbol as _Symbol

def AdaptiveAvgPooling2D(
    data: _Symbol | None = None, output_size: _t.Sequence[int] | int = (), name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """Average (batch, channels, height, width) data over windows that give an output of `output_size`.

    That is (height, width), one number for both, or by default 1. Of `m` outputs along an axis of extent `n`, the one
    at `i` averages from `i * n / m` rounded down to `(i + 1) * n / m` rounded up.

    Inputs: `data`.

    - `output_size`: tuple of int (at least 1); default `()`
    """

def BatchNormWithReLU(
    data: _Symbol | None = None, gamma: _Symbol | None = None, beta: _Symbol | None = None,
    moving_mean: _Symbol | None = None, moving_var: _Symbol | None = None, eps: float = 0.001, momentum: float = 0.9,
    fix_gamma: bool = True, use_global_stats: bool = False, output_mean_var: bool = False, axis: int = 1,
    cudnn_off: bool = False, min_calib_range: float | None = None, max_calib_range: float | None = None,
    name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """`relu` of `BatchNorm`.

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

def BilinearResize2D(
    data: _Symbol | None = None, like: _Symbol | None = None, height: int = 1, width: int = 1,
    scale_height: float | None = None, scale_width: float | None = None,
    mode: _t.Literal['like', 'odd_scale', 'size', 'to_even_down', 'to_even_up', 'to_odd_down', 'to_odd_up'] = 'size',
    align_corners: bool = True, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """Resize (batch, channels, height, width) data by linear interpolation. `mode` chooses each new extent:

    - "size": `height` and `width`, or where `scale_height` or `scale_width` is given, `n * scale` rounded down;
    - "odd_scale": `n * scale` for an even `n`, and `(n - 1) * scale + 1` for an odd one;
    - "like": that of the input `like`;
    - "to_even_down", "to_even_up", "to_odd_down", "to_odd_up": the nearest such number, which may be `n`.

    With `align_corners` the centres of the corner pixels stay in place, and without it the edges of the image do.
    A new extent of 1 takes the first row or column.

    Inputs: `data`, `like`.

    - `height`: int (at least 1); default `1`
    - `width`: int (at least 1); default `1`
    - `scale_height`: float (from 0 to 2147483648) or None; default `None`
    - `scale_width`: float (from 0 to 2147483648) or None; default `None`
    - `mode`: one of 'like', 'odd_scale', 'size', 'to_even_down', 'to_even_up', 'to_odd_down', 'to_odd_up'; default `'size'`
    - `align_corners`: bool; default `True`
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

def DeformableConvolution(
    data: _Symbol | None = None, offset: _Symbol | None = None, weight: _Symbol | None = None,
    bias: _Symbol | None = None, kernel: _t.Sequence[int] | int | None = None, stride: _t.Sequence[int] | int = (),
    dilate: _t.Sequence[int] | int = (), pad: _t.Sequence[int] | int = (), num_filter: int | None = None,
    num_group: int = 1, num_deformable_group: int = 1, workspace: int = 1024, no_bias: bool = False,
    layout: _t.Literal['NCHW'] | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None,
    out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """A 2-d `Convolution` that reads each tap at an offset, by bilinear interpolation (Dai et al., 2017).

    `offset` is (batch, num_deformable_group * size of `kernel` * 2, output height, output width): for each group of
    channels and each tap, a y and then an x, in pixels. A tap reads 0 unless `0 <= y < height` and `0 <= x < width`,
    and past the last row or column it reads that one. `workspace` has no effect.

    Inputs: `data`, `offset`, `weight` (learned), `bias` (learned).

    - `kernel`: tuple of int (at least 1); required
    - `stride`: tuple of int (at least 1); default `()`
    - `dilate`: tuple of int (at least 1); default `()`
    - `pad`: tuple of int (at least 0); default `()`
    - `num_filter`: int (at least 1); required
    - `num_group`: int (at least 1); default `1`
    - `num_deformable_group`: int (at least 1); default `1`
    - `workspace`: int (at least 0); default `1024`
    - `no_bias`: bool; default `False`
    - `layout`: one of 'NCHW' or None; default `None`
    """

def DeformablePSROIPooling(
    data: _Symbol | None = None, rois: _Symbol | None = None, trans: _Symbol | None = None,
    spatial_scale: float | None = None, output_dim: int | None = None, group_size: int | None = None,
    pooled_size: int | None = None, part_size: int = 0, sample_per_part: int = 1, trans_std: float = 0.0,
    no_trans: bool = False, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """`PSROIPooling` whose bins move by learned shifts, and are means of `sample_per_part` squared bilinear samples.

    `trans` is (regions, 2 * classes, part_size, part_size): for each class, an x and a y shift for each part of the
    region, in units of `trans_std` times its size. The classes share the output channels evenly. A `part_size` of 0
    stands for `pooled_size`. With `no_trans` there is no such input. Samples outside the image are not counted.

    Inputs: `data`, `rois`, `trans`.

    - `spatial_scale`: float (at least 0); required
    - `output_dim`: int (at least 1); required
    - `group_size`: int (at least 1); required
    - `pooled_size`: int (at least 1); required
    - `part_size`: int (at least 0); default `0`
    - `sample_per_part`: int (at least 1); default `1`
    - `trans_std`: float; default `0.0`
    - `no_trans`: bool; default `False`
    """

def ModulatedDeformableConvolution(
    data: _Symbol | None = None, offset: _Symbol | None = None, mask: _Symbol | None = None,
    weight: _Symbol | None = None, bias: _Symbol | None = None, kernel: _t.Sequence[int] | int | None = None,
    stride: _t.Sequence[int] | int = (), dilate: _t.Sequence[int] | int = (), pad: _t.Sequence[int] | int = (),
    num_filter: int | None = None, num_group: int = 1, num_deformable_group: int = 1, workspace: int = 1024,
    no_bias: bool = False, im2col_step: int = 64, layout: _t.Literal['NCHW'] | None = None, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """`DeformableConvolution` that also multiplies each tap by `mask` (Zhu et al., 2019).

    `mask` is (batch, num_deformable_group * size of `kernel`, output height, output width). Zeros surround the image,
    and take part in the interpolation. `workspace` and `im2col_step` have no effect.

    Inputs: `data`, `offset`, `mask`, `weight` (learned), `bias` (learned).

    - `kernel`: tuple of int (at least 1); required
    - `stride`: tuple of int (at least 1); default `()`
    - `dilate`: tuple of int (at least 1); default `()`
    - `pad`: tuple of int (at least 0); default `()`
    - `num_filter`: int (at least 1); required
    - `num_group`: int (at least 1); default `1`
    - `num_deformable_group`: int (at least 1); default `1`
    - `workspace`: int (at least 0); default `1024`
    - `no_bias`: bool; default `False`
    - `im2col_step`: int (at least 0); default `64`
    - `layout`: one of 'NCHW' or None; default `None`
    """

def MultiBoxDetection(
    cls_prob: _Symbol | None = None, loc_pred: _Symbol | None = None, anchor: _Symbol | None = None, clip: bool = True,
    threshold: float = 0.01, background_id: int = 0, nms_threshold: float = 0.5, force_suppress: bool = False,
    variances: _t.Sequence[float] | float = (0.1, 0.1, 0.2, 0.2), nms_topk: int = -1, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """Turn a detector's predictions into (batch, n, 6) rows of class, score and four corners.

    `cls_prob` is (batch, classes, n), `loc_pred` (batch, n * 4) and `anchor` (1, n, 4). An anchor detects its likeliest
    class other than `background_id`, if that scores `threshold` or more; classes are numbered without the background.
    Its box is as in `box_decode`, with `variances` as the factors, and `clip` keeps corners from 0 to 1.

    With `nms_threshold` above 0 and at most 1, detections are sorted by score. One that overlaps a better, kept one by
    that much is dropped, if they have one class or `force_suppress` is set. So are those past a positive `nms_topk`.
    Dropped rows stay in place, so take only the rows whose class is not -1.

    Inputs: `cls_prob`, `loc_pred`, `anchor`.

    - `clip`: bool; default `True`
    - `threshold`: float; default `0.01`
    - `background_id`: int (at least 0); default `0`
    - `nms_threshold`: float; default `0.5`
    - `force_suppress`: bool; default `False`
    - `variances`: tuple of float; default `(0.1, 0.1, 0.2, 0.2)`
    - `nms_topk`: int; default `-1`
    """

def MultiBoxPrior(
    data: _Symbol | None = None, sizes: _t.Sequence[float] | float = (1.0,),
    ratios: _t.Sequence[float] | float = (1.0,), clip: bool = False, steps: _t.Sequence[float] | float = (-1.0, -1.0),
    offsets: _t.Sequence[float] | float = (0.5, 0.5), name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """The (1, n, 4) anchor boxes around each pixel of a (batch, channels, height, width) feature map.

    Each pixel gets all `sizes` at the first of the `ratios` (width over height), then the first size at each other
    ratio. A size is a share of the image's height. `steps` are the (y, x) distances between centres, by default one
    pixel, and `offsets` place a centre within its step. `clip` keeps corners from 0 to 1.

    Inputs: `data`.

    - `sizes`: tuple of float; default `(1.0,)`
    - `ratios`: tuple of float; default `(1.0,)`
    - `clip`: bool; default `False`
    - `steps`: tuple of float; default `(-1.0, -1.0)`
    - `offsets`: tuple of float (from 0 to 1); default `(0.5, 0.5)`
    """

def MultiBoxTarget(
    anchor: _Symbol | None = None, label: _Symbol | None = None, cls_pred: _Symbol | None = None,
    overlap_threshold: float = 0.5, ignore_label: float = -1.0, negative_mining_ratio: float = -1.0,
    negative_mining_thresh: float = 0.5, minimum_negative_samples: int = 0,
    variances: _t.Sequence[float] | float = (0.1, 0.1, 0.2, 0.2), name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """Match (1, n, 4) anchors to true objects, and give what the detector should predict for each anchor.

    `label` is (batch, objects, 5 or more): a class and four corners. The first class of -1 ends the list. Each object
    takes its best free anchor, and any other anchor takes its best object if they overlap by more than a positive
    `overlap_threshold`. For those anchors `loc_target` (batch, n * 4) holds the offsets of `box_encode` divided by
    `variances`, `loc_mask` holds 1, and `cls_target` (batch, n) holds the class plus 1.

    The other anchors get class 0, the background. With a positive `negative_mining_ratio`, only that many for each
    matched anchor do, but at least `minimum_negative_samples`: of those that overlap every object by less than
    `negative_mining_thresh`, the ones whose logits in `cls_pred` (batch, classes, n) make the background least likely.
    The rest, and all anchors of an image without objects, get `ignore_label`.

    Inputs: `anchor`, `label`, `cls_pred`.

    - `overlap_threshold`: float; default `0.5`
    - `ignore_label`: float; default `-1.0`
    - `negative_mining_ratio`: float; default `-1.0`
    - `negative_mining_thresh`: float; default `0.5`
    - `minimum_negative_samples`: int (at least 0); default `0`
    - `variances`: tuple of float; default `(0.1, 0.1, 0.2, 0.2)`
    """

def MultiProposal(
    cls_prob: _Symbol | None = None, bbox_pred: _Symbol | None = None, im_info: _Symbol | None = None,
    rpn_pre_nms_top_n: int = 6000, rpn_post_nms_top_n: int = 300, threshold: float = 0.7, rpn_min_size: int = 16,
    scales: _t.Sequence[float] | float = (4.0, 8.0, 16.0, 32.0), ratios: _t.Sequence[float] | float = (0.5, 1.0, 2.0),
    feature_stride: int = 16, output_score: bool = False, iou_loss: bool = False, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """Propose `rpn_post_nms_top_n` regions for each image, as rows of (image, left, top, right, bottom).

    Every `feature_stride` pixels stand a anchors: a square of that side at each of the `ratios` (height over width),
    times each of the `scales`. The second half of `cls_prob` (batch, 2 * a, height, width) scores them. `bbox_pred`
    (batch, 4 * a, height, width) holds their offsets as in `box_decode`, or with `iou_loss` shifts of their corners.
    `im_info` holds each image's height, width and scale. Boxes are clipped to the image. Those whose anchor lies
    outside it, or with a side below `rpn_min_size` times the scale, score -1.

    The best `rpn_pre_nms_top_n` (all, if it is not positive) go through non-maximum suppression at `threshold`. If too
    few remain, they are repeated. `output_score` adds their scores as a second output. The gradient is zero.

    Inputs: `cls_prob`, `bbox_pred`, `im_info`.

    - `rpn_pre_nms_top_n`: int; default `6000`
    - `rpn_post_nms_top_n`: int (at least 1); default `300`
    - `threshold`: float; default `0.7`
    - `rpn_min_size`: int; default `16`
    - `scales`: tuple of float (from 1e-09 to 1000000000.0); default `(4.0, 8.0, 16.0, 32.0)`
    - `ratios`: tuple of float (from 1e-09 to 1000000000.0); default `(0.5, 1.0, 2.0)`
    - `feature_stride`: int (at least 1); default `16`
    - `output_score`: bool; default `False`
    - `iou_loss`: bool; default `False`
    """

def PSROIPooling(
    data: _Symbol | None = None, rois: _Symbol | None = None, spatial_scale: float | None = None,
    output_dim: int | None = None, pooled_size: int | None = None, group_size: int = 0, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """Position-sensitive pooling (R-FCN): cut regions into `pooled_size` by `pooled_size` bins, and average each.

    Each of the `output_dim` output channels has a square of `group_size` by `group_size` input channels, and a bin
    reads the one at its own place. A `group_size` of 0 stands for `pooled_size`. `rois` is as in `ROIPooling`, but
    corners are rounded before they are scaled.

    Inputs: `data`, `rois`.

    - `spatial_scale`: float (at least 0); required
    - `output_dim`: int (at least 1); required
    - `pooled_size`: int (at least 1); required
    - `group_size`: int (at least 0); default `0`
    """

def Proposal(
    cls_prob: _Symbol | None = None, bbox_pred: _Symbol | None = None, im_info: _Symbol | None = None,
    rpn_pre_nms_top_n: int = 6000, rpn_post_nms_top_n: int = 300, threshold: float = 0.7, rpn_min_size: int = 16,
    scales: _t.Sequence[float] | float = (4.0, 8.0, 16.0, 32.0), ratios: _t.Sequence[float] | float = (0.5, 1.0, 2.0),
    feature_stride: int = 16, output_score: bool = False, iou_loss: bool = False, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """`MultiProposal` for a batch of one image.

    Inputs: `cls_prob`, `bbox_pred`, `im_info`.

    - `rpn_pre_nms_top_n`: int; default `6000`
    - `rpn_post_nms_top_n`: int (at least 1); default `300`
    - `threshold`: float; default `0.7`
    - `rpn_min_size`: int; default `16`
    - `scales`: tuple of float (from 1e-09 to 1000000000.0); default `(4.0, 8.0, 16.0, 32.0)`
    - `ratios`: tuple of float (from 1e-09 to 1000000000.0); default `(0.5, 1.0, 2.0)`
    - `feature_stride`: int (at least 1); default `16`
    - `output_score`: bool; default `False`
    - `iou_loss`: bool; default `False`
    """

def ROIAlign(
    data: _Symbol | None = None, rois: _Symbol | None = None, pooled_size: _t.Sequence[int] | int | None = None,
    spatial_scale: float | None = None, sample_ratio: int = -1, position_sensitive: bool = False,
    aligned: bool = False, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """As `ROIPooling`, but nothing is rounded, and a bin is the mean of bilinear samples.

    A bin has `sample_ratio` by `sample_ratio` samples, or if that is not positive, about one for each pixel. `aligned`
    moves regions by half a pixel, so that pixel centres lie at halves; without it a region is at least one pixel wide
    and high. With `position_sensitive`, each output channel has one input channel for each bin.

    Inputs: `data`, `rois`.

    - `pooled_size`: tuple of int (at least 1); required
    - `spatial_scale`: float (at least 0); required
    - `sample_ratio`: int (from -inf to 1024); default `-1`
    - `position_sensitive`: bool; default `False`
    - `aligned`: bool; default `False`
    """

def RROIAlign(
    data: _Symbol | None = None, rois: _Symbol | None = None, pooled_size: _t.Sequence[int] | int | None = None,
    spatial_scale: float | None = None, sampling_ratio: int = -1, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """`ROIAlign` of rotated regions: rows of image, centre x and y, width, height, and degrees anticlockwise.

    Inputs: `data`, `rois`.

    - `pooled_size`: tuple of int (at least 1); required
    - `spatial_scale`: float (at least 0); required
    - `sampling_ratio`: int (from -inf to 1024); default `-1`
    """

def SparseEmbedding(
    data: _Symbol | None = None, weight: _Symbol | None = None, input_dim: int | None = None,
    output_dim: int | None = None, dtype: _DType = 'float32', sparse_grad: bool = False, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """`Embedding`, on a dense weight.

    Inputs: `data`, `weight` (learned).

    - `input_dim`: int (at least 1); required
    - `output_dim`: int (at least 1); required
    - `dtype`: one of 'float16', 'float32', 'float64', 'int8', 'int32', 'int64', 'uint8', 'bool'; default `'float32'`
    - `sparse_grad`: bool; default `False`
    """

def SyncBatchNorm(
    data: _Symbol | None = None, gamma: _Symbol | None = None, beta: _Symbol | None = None,
    moving_mean: _Symbol | None = None, moving_var: _Symbol | None = None, eps: float = 0.001, momentum: float = 0.9,
    fix_gamma: bool = True, use_global_stats: bool = False, output_mean_var: bool = False, ndev: int = 1,
    key: _t.Any = '', axis: int = 1, name: str | None = None, attr: _t.Mapping[str, str] | None = None,
    out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """`BatchNorm` over the batches of all workers that mpiexec started, with the variance as its third output.

    All workers must run its training passes together. In one process, the statistics are those of the batch that the
    executor holds, so `ndev` and `key`, which name the devices that share a batch in MXNet, have no effect. MXNet's has
    no `axis`.

    Inputs: `data`, `gamma` (learned), `beta` (learned), `moving_mean` (auxiliary state), `moving_var` (auxiliary state).

    - `eps`: float; default `0.001`
    - `momentum`: float; default `0.9`
    - `fix_gamma`: bool; default `True`
    - `use_global_stats`: bool; default `False`
    - `output_mean_var`: bool; default `False`
    - `ndev`: int (at least 1); default `1`
    - `key`: str; default `''`
    - `axis`: int; default `1`
    """

def allclose(
    a: _Symbol | None = None, b: _Symbol | None = None, rtol: float = 1e-05, atol: float = 1e-08,
    equal_nan: bool = True, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """1 if `abs(a - b) <= atol + rtol * abs(b)` everywhere and otherwise 0, as uint8 of shape (1,).

    Infinities of one sign are close, and so are two NaNs if `equal_nan`.

    Inputs: `a`, `b`.

    - `rtol`: float; default `1e-05`
    - `atol`: float; default `1e-08`
    - `equal_nan`: bool; default `True`
    """

def arange_like(
    data: _Symbol | None = None, start: float = 0, step: float = 1, repeat: int = 1, ctx: _t.Any = '',
    axis: int | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """Count from `start` by `step`, giving each number `repeat` times, in the shape and dtype of `data`.

    With `axis`, the output is a vector as long as that axis. `ctx` has no effect.

    Inputs: `data`.

    - `start`: float; default `0`
    - `step`: float; default `1`
    - `repeat`: int (at least 1); default `1`
    - `ctx`: str; default `''`
    - `axis`: int or None; default `None`
    """

def bipartite_matching(
    data: _Symbol | None = None, is_ascend: bool = False, threshold: float | None = None, topk: int = -1,
    name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """Pair off the rows and columns of (..., rows, columns) scores greedily, best remaining pair first.

    The outputs are each row's column and each column's row, or -1. A pair needs a score above `threshold`; with
    `is_ascend`, low scores are best and it needs one below. As in MXNet, a positive `topk` allows `topk + 1` pairs.
    The gradient is zero.

    Inputs: `data`.

    - `is_ascend`: bool; default `False`
    - `threshold`: float; required
    - `topk`: int; default `-1`
    """

def boolean_mask(
    data: _Symbol | None = None, index: _Symbol | None = None, axis: int = 0, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """The slices of `data` along `axis` at which the vector `index` is not zero.

    Their number is known only once `index` is, so shape inference leaves that extent open, and an executor's outputs
    are new arrays whenever it changes.

    Inputs: `data`, `index`.

    - `axis`: int; default `0`
    """

def box_decode(
    data: _Symbol | None = None, anchors: _Symbol | None = None, std0: float = 1.0, std1: float = 1.0,
    std2: float = 1.0, std3: float = 1.0, clip: float = -1.0, format: _t.Literal['center', 'corner'] = 'center',
    name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """Turn (batch, n, 4) predicted offsets from (1, n, 4) `anchors` into boxes of (left, top, right, bottom).

    The offsets are first multiplied by `std0` to `std3`. The first two then shift the anchor's centre by shares of its
    size. The other two, capped at `clip` if that is positive, are logarithms of factors for its width and height.
    `format` is that of the anchors, as in `box_iou`.

    Inputs: `data`, `anchors`.

    - `std0`: float; default `1.0`
    - `std1`: float; default `1.0`
    - `std2`: float; default `1.0`
    - `std3`: float; default `1.0`
    - `clip`: float; default `-1.0`
    - `format`: one of 'center', 'corner'; default `'center'`
    """

def box_encode(
    samples: _Symbol | None = None, matches: _Symbol | None = None, anchors: _Symbol | None = None,
    refs: _Symbol | None = None, means: _Symbol | None = None, stds: _Symbol | None = None, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """The offsets that `box_decode` would turn into the true boxes, and a mask of the anchors that have one.

    `anchors` (batch, n, 4) and `refs` (batch, m, 4) hold corners. Where `samples` (batch, n) is above 0.5, `matches`
    names the anchor's box in `refs`, the target is `(offsets - means) / stds` and the mask is 1. Elsewhere both are 0.
    The gradient is zero.

    Inputs: `samples`, `matches`, `anchors`, `refs`, `means`, `stds`.
    """

def box_iou(
    lhs: _Symbol | None = None, rhs: _Symbol | None = None, format: _t.Literal['center', 'corner'] = 'corner',
    name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """The intersection over union of each box of `lhs` (*a, 4) with each of `rhs` (*b, 4), of shape (*a, *b).

    A box is (left, top, right, bottom) in the "corner" `format`, and (x, y, width, height) in "center". The gradient
    is zero.

    Inputs: `lhs`, `rhs`.

    - `format`: one of 'center', 'corner'; default `'corner'`
    """

def box_nms(
    data: _Symbol | None = None, overlap_thresh: float = 0.5, valid_thresh: float = 0.0, topk: int = -1,
    coord_start: int = 2, score_index: int = 1, id_index: int = -1, background_id: int = -1,
    force_suppress: bool = False, in_format: _t.Literal['center', 'corner'] = 'corner',
    out_format: _t.Literal['center', 'corner'] = 'corner', name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """Non-maximum suppression of (..., boxes, numbers) data: the kept rows come first, best first, then rows of -1.

    A row has its score at `score_index`, its box from `coord_start` on and, unless that is -1, its class at
    `id_index`. Rows take part if they score above `valid_thresh` and are not of class `background_id`, and then only
    the `topk` best, unless that is negative. A box is dropped if its intersection over union with a better, kept box
    is above `overlap_thresh`, and they have one class or `force_suppress` is set. `topk=0` leaves the data as it is.

    `in_format` and `out_format` are as `format` in `box_iou`. Gradients go back to the rows that were kept.

    Inputs: `data`.

    - `overlap_thresh`: float; default `0.5`
    - `valid_thresh`: float; default `0.0`
    - `topk`: int; default `-1`
    - `coord_start`: int (at least 0); default `2`
    - `score_index`: int (at least 0); default `1`
    - `id_index`: int; default `-1`
    - `background_id`: int; default `-1`
    - `force_suppress`: bool; default `False`
    - `in_format`: one of 'center', 'corner'; default `'corner'`
    - `out_format`: one of 'center', 'corner'; default `'corner'`
    """

box_non_maximum_suppression = box_nms

def calibrate_entropy(
    hist: _Symbol | None = None, hist_edges: _Symbol | None = None, num_quantized_bins: int = 255,
    name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """The threshold at which clipping and quantizing a distribution loses least, and that Kullback-Leibler divergence.

    `hist` has an odd number of bins, centred on 0, and `hist_edges` has their edges. `num_quantized_bins` is odd too.

    Inputs: `hist`, `hist_edges`.

    - `num_quantized_bins`: int (at least 1); default `255`
    """

def count_sketch(
    data: _Symbol | None = None, h: _Symbol | None = None, s: _Symbol | None = None, out_dim: int | None = None,
    processing_batch_size: int = 32, name: str | None = None, attr: _t.Mapping[str, str] | None = None,
    out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """Project the last axis to `out_dim` numbers: element `i`, times its sign `s[i]`, is added to place `h[i]`.

    `h` and `s` are (1, features) or (features,), and get no gradient. A place out of range is clipped.
    `processing_batch_size` has no effect.

    Inputs: `data`, `h`, `s`.

    - `out_dim`: int (at least 1); required
    - `processing_batch_size`: int; default `32`
    """

ctc_loss = CTCLoss

def dequantize(
    data: _Symbol | None = None, min_range: _Symbol | None = None, max_range: _Symbol | None = None,
    out_type: _DType = 'float32', name: str | None = None, attr: _t.Mapping[str, str] | None = None,
    out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """`data * magnitude / 127.5` for int8 levels, or `/ 255.5` for uint8: the reverse of `quantize_v2`.

    `magnitude` is the larger of those of `min_range` and `max_range`. There is no gradient.

    Inputs: `data`, `min_range`, `max_range`.

    - `out_type`: one of 'float32'; default `'float32'`
    """

def div_sqrt_dim(
    data: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """Divide by the square root of the last axis's extent.

    Inputs: `data`.
    """

def fake_quantize(
    data: _Symbol | None = None, range: _Symbol | None = None, level_type: _DType = 'uint8', momentum: float = 0.99,
    name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """Round `data` to the nearest of 256 levels, and keep its dtype. The gradient passes wherever nothing is clipped.

    The state `range` holds the least value, the greatest, and the number of batches seen. A training forward first
    moves it towards the batch's: by `1 - momentum`, or by `1 / batches` while that is more. Until then `data` passes
    unchanged. uint8 levels span the range and 0, and int8 levels are symmetric about 0.

    Inputs: `data`, `range` (auxiliary state).

    - `level_type`: one of 'uint8', 'int8'; default `'uint8'`
    - `momentum`: float (from 0 to 1); default `0.99`
    """

def fake_quantize_weight(
    data: _Symbol | None = None, bits: int = 7, axis: int | None = 0, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """Round `data` to levels that are symmetric about 0, and keep its dtype. The gradient passes unchanged.

    The largest magnitude, at each index of `axis` or for None in the whole array, is level `min(2 ** (bits - 1), 127)`.

    Inputs: `data` (learned).

    - `bits`: int (from 2 to 8); default `7`
    - `axis`: int or None; default `0`
    """

def fft(
    data: _Symbol | None = None, compute_size: int = 128, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """The discrete Fourier transform along the last axis, which doubles: real and imaginary parts alternate.

    `compute_size` has no effect.

    Inputs: `data`.

    - `compute_size`: int; default `128`
    """

def getnnz(
    data: _Symbol | None = None, axis: int | None = None, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """How many entries a csr array stores, in all or along `axis`, as int64. Of other arrays, how many are not 0.

    Inputs: `data`.

    - `axis`: int or None; default `None`
    """

def gradientmultiplier(
    data: _Symbol | None = None, scalar: float = 1, is_int: bool = True, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """The input, whose gradient is multiplied by `scalar`. `is_int` has no effect.

    Inputs: `data`.

    - `scalar`: float; default `1`
    - `is_int`: bool; default `True`
    """

def group_adagrad_update(
    weight: _Symbol | None = None, grad: _Symbol | None = None, history: _Symbol | None = None,
    lr: float | None = None, rescale_grad: float = 1, clip_gradient: float = -1, epsilon: float = 1e-05,
    name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """`weight - lr * g / sqrt(history + epsilon)`, where `g = clip(rescale_grad * grad)`.

    `history` has one number for each row of `weight`, to which the mean of that row of `g * g` is first added.

    Inputs: `weight`, `grad`, `history` (auxiliary state).

    - `lr`: float; required
    - `rescale_grad`: float; default `1`
    - `clip_gradient`: float; default `-1`
    - `epsilon`: float; default `1e-05`
    """

def hawkesll(
    lda: _Symbol | None = None, alpha: _Symbol | None = None, beta: _Symbol | None = None,
    state: _Symbol | None = None, lags: _Symbol | None = None, marks: _Symbol | None = None,
    valid_length: _Symbol | None = None, max_time: _Symbol | None = None, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """The log-likelihood of each sample's events under k independent Hawkes processes, and their final states.

    A process has the intensity `lda + alpha * beta * state`. Its state decays at the rate `beta` and grows by 1 at each
    of its events. `lda` and the initial `state` are (batch, k), and `alpha` and `beta` are (k,). `lags` (batch, n)
    holds the times between events and the int32 `marks` their processes; the first `valid_length` of them count.
    Each sample is observed until its `max_time`.

    Inputs: `lda`, `alpha`, `beta`, `state`, `lags`, `marks`, `valid_length`, `max_time`.
    """

def ifft(
    data: _Symbol | None = None, compute_size: int = 128, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """The real part of the inverse of `fft`, not divided by the length: `ifft(fft(x))` is `x * x.shape[-1]`.

    `compute_size` has no effect.

    Inputs: `data`.

    - `compute_size`: int; default `128`
    """

def index_array(
    data: _Symbol | None = None, axes: _t.Sequence[int] | int | None = None, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """Each element's own coordinates on `axes`, or by default on all axes, as int64 along a new last axis.

    Inputs: `data`.

    - `axes`: tuple of int or None; default `None`
    """

def index_copy(
    old_tensor: _Symbol | None = None, index_vector: _Symbol | None = None, new_tensor: _Symbol | None = None,
    name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """`old_tensor`, with row `i` of `new_tensor` as its row `index_vector[i]`. Indices are read as by `gather_nd`.

    Inputs: `old_tensor`, `index_vector`, `new_tensor`.
    """

def interleaved_matmul_encdec_qk(
    queries: _Symbol | None = None, keys_values: _Symbol | None = None, heads: int | None = None,
    name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """Each head's `queries @ keys.T / sqrt(width)`, of shape (batch * heads, query length, key length).

    `queries` is (query length, batch, heads * width). `keys_values` is (key length, batch, heads * 2 * width), with a
    key and a value for each head in turn.

    Inputs: `queries`, `keys_values`.

    - `heads`: int (at least 1); required
    """

def interleaved_matmul_encdec_valatt(
    keys_values: _Symbol | None = None, attention: _Symbol | None = None, heads: int | None = None,
    name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """Each head's `attention @ values`, of shape (query length, batch, heads * width).

    `keys_values` is as for `interleaved_matmul_encdec_qk`, and `attention` has the shape of its output.

    Inputs: `keys_values`, `attention`.

    - `heads`: int (at least 1); required
    """

def interleaved_matmul_selfatt_qk(
    queries_keys_values: _Symbol | None = None, heads: int | None = None, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """Each head's `queries @ keys.T / sqrt(width)`, of shape (batch * heads, length, length).

    The input is (length, batch, heads * 3 * width), with a query, a key and a value for each head in turn.

    Inputs: `queries_keys_values`.

    - `heads`: int (at least 1); required
    """

def interleaved_matmul_selfatt_valatt(
    queries_keys_values: _Symbol | None = None, attention: _Symbol | None = None, heads: int | None = None,
    name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """Each head's `attention @ values`, of shape (length, batch, heads * width).

    `queries_keys_values` is as for `interleaved_matmul_selfatt_qk`, and `attention` has the shape of its output.

    Inputs: `queries_keys_values`, `attention`.

    - `heads`: int (at least 1); required
    """

def quadratic(
    data: _Symbol | None = None, a: float = 0, b: float = 0, c: float = 0, name: str | None = None,
    attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """`a * x ** 2 + b * x + c` for each element.

    Inputs: `data`.

    - `a`: float; default `0`
    - `b`: float; default `0`
    - `c`: float; default `0`
    """

def quantize(
    data: _Symbol | None = None, min_range: _Symbol | None = None, max_range: _Symbol | None = None,
    out_type: _DType = 'uint8', name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """Round float32 `data` to 8-bit levels. The outputs are the levels and the two ends of their range.

    Level 0 stands for 0, and 127 (int8) or 255 (uint8) for the larger magnitude of `min_range` and `max_range`. Data
    beyond the levels takes the nearest one, so uint8 turns negative numbers into 0.

    Inputs: `data`, `min_range`, `max_range`.

    - `out_type`: one of 'int8', 'uint8'; default `'uint8'`
    """

def quantize_asym(
    data: _Symbol | None = None, min_calib_range: float | None = None, max_calib_range: float | None = None,
    name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """Round `data * scale + shift` to uint8. `scale` and `shift`, the other outputs, map a range to 0 and 255.

    That is the calibrated range if both its ends are given, and otherwise the range of the data.

    Inputs: `data`.

    - `min_calib_range`: float or None; default `None`
    - `max_calib_range`: float or None; default `None`
    """

def quantize_v2(
    data: _Symbol | None = None, out_type: _DType = 'int8', min_calib_range: float | None = None,
    max_calib_range: float | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None,
    out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """`quantize` to the calibrated range if both its ends are given, and otherwise to the range of the data.

    The range's larger magnitude maps to 127.5 or 255.5. `out_type="auto"` is uint8 for a calibrated range with no
    negative number, and otherwise int8. Data that already has the output's dtype passes unchanged, with the calibrated
    range or one that makes a level worth 1.

    Inputs: `data`.

    - `out_type`: one of 'auto', 'int8', 'uint8'; default `'int8'`
    - `min_calib_range`: float or None; default `None`
    - `max_calib_range`: float or None; default `None`
    """

def requantize(
    data: _Symbol | None = None, min_range: _Symbol | None = None, max_range: _Symbol | None = None,
    out_type: _DType = 'int8', min_calib_range: float | None = None, max_calib_range: float | None = None,
    name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None, **kwargs: _t.Any,
) -> _Symbol:
    """`quantize` int32 levels, the largest of which stands for the larger magnitude of `min_range` and `max_range`.

    The new range, and `out_type="auto"`, are chosen as in `quantize_v2`.

    Inputs: `data`, `min_range`, `max_range`.

    - `out_type`: one of 'auto', 'int8', 'uint8'; default `'int8'`
    - `min_calib_range`: float or None; default `None`
    - `max_calib_range`: float or None; default `None`
    """

def round_ste(
    data: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """`round`, through which the gradient passes unchanged.

    Inputs: `data`.
    """

def sign_ste(
    data: _Symbol | None = None, name: str | None = None, attr: _t.Mapping[str, str] | None = None, out: _t.Any = None,
    **kwargs: _t.Any,
) -> _Symbol:
    """`sign`, through which the gradient passes unchanged.

    Inputs: `data`.
    """
