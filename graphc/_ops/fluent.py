"""The operators that are also methods of symbols and arrays: `x.sum(axis=1)` is `sum(x, axis=1)`."""

FLUENT_METHODS = (
    # Element-wise maths
    *("abs", "sign", "clip", "round", "rint", "fix", "floor", "ceil", "trunc", "degrees", "radians"),
    *("sin", "cos", "tan", "arcsin", "arccos", "arctan", "sinh", "cosh", "tanh", "arcsinh", "arccosh", "arctanh"),
    *("exp", "expm1", "log", "log10", "log2", "log1p", "sqrt", "rsqrt", "cbrt", "rcbrt", "square", "reciprocal"),
    *("relu", "sigmoid", "softmax", "log_softmax", "softmin", "zeros_like", "ones_like"),
    # Layout
    *("reshape", "reshape_like", "flatten", "expand_dims", "squeeze", "transpose", "swapaxes", "flip", "diag"),
    *("depth_to_space", "space_to_depth", "shape_array", "size_array", "split", "slice", "slice_axis", "slice_like"),
    *("broadcast_to", "broadcast_like", "broadcast_axes", "tile", "repeat", "pad"),
    # Indexing, ordering and reductions
    *("take", "pick", "one_hot", "sort", "argsort", "topk", "argmax", "argmin", "argmax_channel"),
    *("sum", "nansum", "prod", "nanprod", "mean", "max", "min", "norm"),
)
