"""Kernels for NVIDIA GPUs: the same specs as on a CPU, scheduled over blocks of threads and lowered to PTX."""
