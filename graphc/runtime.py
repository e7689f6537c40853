"""Which of MXNet's build features this installation has."""

from collections import OrderedDict
from typing import NamedTuple

from graphc.base import MXNetError
from graphc.context import num_gpus

__all__ = ["Feature", "Features", "feature_list"]

_NAMES = (
    *("CUDA", "CUDNN", "NCCL", "CUDA_RTC", "TENSORRT", "CPU_SSE", "CPU_SSE2", "CPU_SSE3", "CPU_SSE4_1", "CPU_SSE4_2"),
    *("CPU_SSE4A", "CPU_AVX", "CPU_AVX2", "OPENMP", "SSE", "F16C", "JEMALLOC", "BLAS_OPEN", "BLAS_ATLAS", "BLAS_MKL"),
    *("BLAS_APPLE", "LAPACK", "MKLDNN", "OPENCV", "CAFFE", "PROFILER", "DIST_KVSTORE", "CXX14", "INT64_TENSOR_SIZE"),
    *("SIGNAL_HANDLER", "DEBUG", "TVM_OP"),
)
# Scripts ask for LAPACK to learn whether the linalg operators exist.
_ALWAYS = ("INT64_TENSOR_SIZE", "LAPACK", "PROFILER")


class Feature(NamedTuple):
    """A feature's name, and whether it is there."""

    name: str
    enabled: bool

    def __repr__(self) -> str:
        return f"{'✔' if self.enabled else '✖'} {self.name}"


def feature_list() -> list[Feature]:
    """Every feature. Those of the CPU say what generated code may use here, and CUDA whether a GPU can be used."""
    from graphc_kernels.target import host_target

    flags = {flag[1:].upper().replace(".", "_") for flag in host_target().features.split(",") if flag[:1] == "+"}
    flags |= {"CUDA"} if num_gpus() else set()
    return [Feature(name, name in _ALWAYS or name.removeprefix("CPU_") in flags) for name in _NAMES]


class Features(OrderedDict[str, Feature]):
    """`feature_list()` by name."""

    def __init__(self) -> None:
        super().__init__((feature.name, feature) for feature in feature_list())

    def __repr__(self) -> str:
        return str(list(self.values()))

    def is_enabled(self, feature_name: str) -> bool:
        """The name may be in any case."""
        if feature_name.upper() not in self:
            raise MXNetError(f"There is no feature named {feature_name!r}; the features are {', '.join(self)}.")
        return self[feature_name.upper()].enabled
