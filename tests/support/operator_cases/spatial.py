"""Convolutions, pooling, resampling and images."""

import math

import numpy as np

from operator_cases.table import Case, fixed, generates


def _window(d, rank, dilates=True):
    """A window's attributes, the extents of an input that it fits, and those of the output."""
    kernel, stride, pad = d.ints(rank, 1, 3), d.ints(rank, 1, 3), d.ints(rank, 0, 2)
    dilate = d.ints(rank, 1, d.int(1, 1 + dilates))
    spans = [step * (k - 1) + 1 for k, step in zip(kernel, dilate, strict=True)]
    size = tuple(span + d.int(0, 7 - rank * 2 + 2) for span in spans)
    out = tuple((n + 2 * p - span) // s + 1 for n, p, span, s in zip(size, pad, spans, stride, strict=True))
    return {"kernel": kernel, "stride": stride, "pad": pad} | ({"dilate": dilate} if dilates else {}), size, out


def _filters(d, attrs, channels_per_group=(1, 2, 3)):
    """The number of input channels, and the weight and bias. Completes `attrs`."""
    groups, no_bias, per_group = d.int(1, 3), d.flag(), d.pick(*channels_per_group)
    filters = groups * d.pick(*([2, 4] if "Deformable" in d.name else [1, 2, 5]))
    attrs |= {"num_filter": filters, "num_group": groups, "no_bias": no_bias}
    shape = (groups * per_group, filters // groups) if d.name == "Deconvolution" else (filters, per_group)
    return groups * per_group, [d.normal(*shape, *attrs["kernel"]), *[d.normal(filters)] * (not no_bias)]


@generates("Convolution", "Convolution_v1")
def convolution(d):
    attrs, size, _ = _window(d, d.pick(1, 2, 2, 3) if d.name == "Convolution" else 2)
    channels, parameters = _filters(d, attrs)
    return Case(d.normal(d.int(1, 2), channels, *size), *parameters, **attrs)


@generates("Deconvolution")
def deconvolution(d):
    attrs, _, out = _window(d, d.pick(1, 2, 2, 3))
    channels, parameters = _filters(d, attrs)
    attrs["adj"] = tuple(d.int(0, step - 1) for step in attrs["stride"])
    stride, dilate, kernel, pad = (np.array(attrs[key]) for key in ("stride", "dilate", "kernel", "pad"))
    whole = (np.array(out) - 1) * stride + dilate * (kernel - 1) + 1
    if not d.int(0, 3) or min(whole - 2 * pad) < 1:
        cuts = [d.pick(*range(0, min(n, 4), 1 if step > 1 else 2)) for n, step in zip(whole, stride, strict=True)]
        attrs["target_shape"] = tuple((whole - cuts).tolist())
        del attrs["pad"], attrs["adj"]
    return Case(d.normal(d.int(1, 2), channels, *out), *parameters, **attrs)


@generates("_contrib_DeformableConvolution", "_contrib_ModulatedDeformableConvolution")
def deformable(d):
    (attrs, size, out), batch, groups = _window(d, 2), d.int(1, 2), d.int(1, 2)
    channels, parameters = _filters(d, attrs, [groups, 2])
    taps = groups * math.prod(attrs["kernel"])
    maps = [d.normal(batch, 2 * taps, *out), *[d.within(0, 1, batch, taps, *out)] * ("Modulated" in d.name)]
    return Case(d.normal(batch, channels, *size), *maps, *parameters, num_deformable_group=groups, **attrs)


@generates("im2col", "col2im")
def columns(d):
    (attrs, size, out), batch, channels = _window(d, d.int(1, 3)), d.int(1, 2), d.int(1, 3)
    if d.name == "im2col":
        return Case(d.normal(batch, channels, *size), **attrs)
    return Case(d.normal(batch, channels * math.prod(attrs["kernel"]), math.prod(out)), output_size=size, **attrs)


@generates("Pooling", "Pooling_v1")
def pooling(d):
    is_old = d.name == "Pooling_v1"
    rank = 2 if is_old else d.pick(1, 2, 2, 3)
    attrs, size, _ = _window(d, rank, dilates=False)
    attrs["pad"] = tuple(min(p, k // 2) for p, k in zip(attrs["pad"], attrs["kernel"], strict=True))
    attrs["pool_type"] = kind = d.pick("max", "avg", "sum", *["lp"] * (not is_old))
    attrs["pooling_convention"] = d.pick("valid", "full")
    attrs |= {"p_value": d.int(1, 3)} if kind == "lp" else {}
    attrs |= d.some(count_include_pad=d.flag()) if kind == "avg" and not is_old else {}
    if attrs["pooling_convention"] == "full":  # Otherwise the last window may hold nothing.
        attrs["stride"] = tuple(
            min(s, k - p) for s, k, p in zip(attrs["stride"], attrs["kernel"], attrs["pad"], strict=True)
        )
    if rank == 1 and kind == "max" and d.flag():
        attrs |= {"pooling_convention": "same", "pad": (0,)}
    if not d.int(0, 5):
        attrs["global_pool"] = True
    x = d.normal(d.int(1, 2), d.pick(1, 3, 9), *size)
    x = np.abs(x) + 0.5 if kind == "lp" else x
    if not is_old and not d.int(0, 3):
        return Case(np.moveaxis(x, 1, -1).copy(), layout=f"N{'DHW'[-rank:]}C", **attrs)
    return Case(x, **attrs)


def _images(d):
    return d.normal(d.int(1, 2), d.int(1, 3), *d.ints(2, 2, 8))


@generates("_contrib_AdaptiveAvgPooling2D")
def adaptive_pooling(d):
    return Case(_images(d), **d.some(output_size=d.ints(d.int(1, 2), 1, 9)))


@generates("UpSampling")
def upsampling(d):
    x, scale = _images(d), d.int(1, 3)
    if not d.int(0, 2):
        size = 2 * scale - scale % 2
        weight = d.normal(x.shape[1], 1, size, size)
        return Case(x, weight, scale=scale, sample_type="bilinear", num_filter=x.shape[1], num_args=2)
    others = [d.normal(*x.shape[:2], *(n * k for n in x.shape[2:])) for k in (1, scale)][: d.int(0, 2)]
    return Case(x, *others, scale=scale, sample_type="nearest", multi_input_mode=d.pick("concat", "sum"))


@generates("_contrib_BilinearResize2D")
def bilinear_resize(d):
    x, attrs = _images(d), d.some(align_corners=d.flag())
    mode = d.pick(
        "size", "size", "scale", "like", "odd_scale", "to_even_down", "to_even_up", "to_odd_down", "to_odd_up"
    )
    scales = {"scale_height": d.pick(0.5, 1.5, 2), "scale_width": d.pick(0.75, 1, 3)}
    if mode == "like":
        return Case(x, fixed(_images(d)), mode=mode, **attrs)
    if mode == "scale":
        return Case(x, **scales, **attrs)
    sizes = {"size": {"height": d.int(1, 11), "width": d.int(1, 11)}, "odd_scale": scales}
    return Case(x, mode=mode, **sizes.get(mode, {}), **attrs)


@generates("BilinearSampler")
def bilinear_sampler(d):
    x = _images(d)
    return Case(x, d.within(-1.4, 1.4, len(x), 2, *d.ints(2, 1, 5)))


@generates("GridGenerator")
def grid(d):
    if d.flag():
        return Case(d.normal(d.int(1, 3), 6), transform_type="affine", target_shape=d.ints(2, 2, 5))
    return Case(d.normal(d.int(1, 3), 2, *d.ints(2, 2, 5)), transform_type="warp")


@generates("SpatialTransformer")
def spatial_transformer(d):
    x = _images(d)
    affine = d.normal(len(x), 6) * 0.3 + [0.8, 0, 0, 0, 0.8, 0]
    return Case(x, affine, target_shape=d.ints(2, 2, 5), transform_type="affine", sampler_type="bilinear")


@generates("Correlation")
def correlation(d):
    kernel, reach, pad = d.pick(1, 3), d.int(1, 3), d.int(0, 3)
    shape = (d.int(1, 2), d.int(1, 3), *(max(kernel + 2 * (reach - pad), 2) + n for n in d.ints(2, 0, 3)))
    attrs = d.some(stride1=d.int(1, 2), stride2=d.int(1, 2), is_multiply=d.flag())
    return Case(*d.normal(2, *shape), kernel_size=kernel, max_displacement=reach, pad_size=pad, **attrs)


def _photos(d):
    return d.within(0, 255, *d.ints(d.int(0, 1), 1, 2), *d.ints(2, 2, 7), 3)


@generates("_image_to_tensor")
def to_tensor(d):
    return Case(_photos(d)).having(step=100)  # It is linear, and rounds its output to float32.


@generates("_image_flip_left_right", "_image_flip_top_bottom")
def flip(d):
    return Case(d.within(0, 255, *d.ints(2, 2, 7), 3))


@generates("_image_normalize")
def normalize(d):
    count = d.pick(1, 3)
    mean, std = (tuple(d.real(0.2, 2) for _ in range(count)) for _ in range(2))
    return Case(d.normal(*d.ints(d.int(0, 1), 1, 2), 3, *d.ints(2, 1, 5)), mean=mean, std=std)


@generates("_image_crop")
def crop(d):
    x = _photos(d)
    height, width = (d.int(1, n) for n in x.shape[-3:-1])
    return Case(x, x=d.int(0, x.shape[-2] - width), y=d.int(0, x.shape[-3] - height), width=width, height=height)


@generates("_image_resize")
def resize(d):
    return Case(_photos(d), size=d.ints(d.int(1, 2), 2, 11), **d.some(keep_ratio=d.flag(), interp=d.int(0, 4)))


@generates("_image_adjust_lighting")
def lighting(d):
    return Case(d.within(0, 255, *d.ints(2, 2, 7), 3), alpha=tuple(d.real(-0.2, 0.2) for _ in range(3)))


@generates(*(f"_image_random_{what}" for what in ("brightness", "contrast", "saturation", "hue", "lighting")))
@generates(*(f"_image_random_{what}" for what in ("color_jitter", "flip_left_right", "flip_top_bottom")))
def augmentation(d):
    attrs = {"min_factor": d.real(0.1, 0.4), "max_factor": d.real(0.5, 0.9)}
    if "jitter" in d.name:
        attrs = {key: d.real(0, 0.4) for key in ("brightness", "contrast", "saturation", "hue")}
    elif "flip" in d.name or "lighting" in d.name:
        attrs = {}
    return Case(d.within(0, 255, *d.ints(2, 2, 7), 3), **attrs).having(is_random=True)
