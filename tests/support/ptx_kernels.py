"""Small kernels for testing the simulator and the driver layer, in PTX or in LLVM IR."""

import numpy as np

from graphc_kernels import llvm


def ptx(body, buffers=1, declarations="", sm=80):
    """A kernel `k` whose buffers are in %a0, %a1, ... %t is the thread, and %e0, %e1, ... point at its words."""
    parameters = ", ".join(f".param .u64 p{i}" for i in range(buffers))
    loads = "".join(f"ld.param.u64 %a{i}, [p{i}]; mad.wide.u32 %e{i}, %t, 4, %a{i};\n" for i in range(buffers))
    return f""".version 7.8
.target sm_{sm}
.address_size 64
{declarations}
.visible .entry k({parameters}) {{
.reg .pred %p<4>; .reg .b16 %h<8>; .reg .b32 %t, %r<32>; .reg .b64 %a<8>, %e<8>, %d<8>;
mov.u32 %t, %tid.x;
{loads}{body}
ret;
}}
"""


def from_ir(body, buffers, declarations="", sm=80):
    """What LLVM makes of a kernel `k` with the buffers %a0, %a1, ... %t counts a block's threads, %i the grid's."""
    parameters = ", ".join(f"ptr %a{i}" for i in range(buffers))
    text = f"""{declarations}
define ptx_kernel void @k({parameters}) {{
entry:
%t = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
%block = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
%threads = call i32 @llvm.nvvm.read.ptx.sreg.ntid.x()
%first = mul i32 %block, %threads
%i = add i32 %first, %t
{body}
ret void
}}"""
    return llvm.assembly(text, "nvptx64-nvidia-cuda", f"sm_{sm}", "")


def upload(gpu, array):
    memory = gpu.allocate(array.nbytes)
    gpu.stream.upload(memory.address, np.ascontiguousarray(array))
    return memory


def run(gpu, text, *arrays, grid=(1,), block=(32,), shared=0):
    """Each array gets an allocation of its own. Returns what the last one holds afterwards."""
    memories = [upload(gpu, array) for array in arrays]
    gpu.stream.launch(gpu.load(text).kernel("k"), grid, block, [memory.address for memory in memories], shared)
    result = np.empty(arrays[-1].shape, arrays[-1].dtype)
    gpu.stream.download(result, memories[-1].address)
    return result
