"""A pytest plugin, `-p tests.mock_gpu`, with which the CUDA tests run on a machine that has no GPU.

Tensors are real CUDA tensors to torch, so CUDA's autocast and every `cuda` branch apply, but their memory is the
host's and the CPU's kernels compute them. That finds tensors and generators on the wrong device. It says nothing of
CUDA's kernels, memory or speed. It needs a CUDA build of torch, and changes the process for good.
"""

import ctypes
from weakref import WeakValueDictionary

import pytest
import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

import trainables.randomness

aten = torch.ops.aten
GPU = torch.device("cuda", 0)
CROSSING = {aten._to_copy, aten.copy_}
INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
"""A GPU's tensor may be indexed by the host's."""
GPU_GENERATORS = WeakValueDictionary()
"""By address, since an operator is given another Python object for the same generator."""


class GpuGenerator(torch.Generator):
    device = GPU

    def __init__(self):
        GPU_GENERATORS[self._cdata] = self


def generator(device="cpu"):
    return GpuGenerator() if torch.device(device).type == "cuda" else torch.Generator()


def gpu_storage(host):
    storage = torch._C._construct_storage_from_data_pointer(host.data_ptr(), GPU, host.nbytes())
    storage.host = host
    return storage


def as_gpu(tensor):
    layout = {"size": tensor.shape, "stride": tensor.stride(), "storage_offset": tensor.storage_offset()}
    storage = gpu_storage(tensor.untyped_storage())
    return torch._C._construct_CUDA_Tensor_From_Storage_And_Metadata(layout | {"dtype": tensor.dtype}, storage)


def as_host(tensor):
    if not tensor.is_cuda:
        return tensor
    layout = tensor.storage_offset(), tensor.shape, tensor.stride()
    return torch.empty(0, dtype=tensor.dtype).set_(tensor.untyped_storage().host, *layout)


def check_devices(operator, args, kwargs, on_gpu):
    for value in tree_leaves((args, kwargs)):
        if isinstance(value, torch.Generator) and (value._cdata in GPU_GENERATORS) != on_gpu:
            raise RuntimeError(f"{operator} got a generator of the other device")
        if on_gpu and isinstance(value, Tensor) and value.ndim and not value.is_cuda:
            raise RuntimeError(f"{operator} got tensors on both devices")
    if on_gpu and operator._schema.is_mutable and isinstance(args[0], Tensor) and not args[0].is_cuda:
        raise RuntimeError(f"{operator} would write the GPU's result to the host")


class HostKernels(TorchDispatchMode):
    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, operator.overloadpacket
        tensors = [value for value in tree_leaves((args, kwargs)) if isinstance(value, Tensor)]
        if operator.is_view or torch.Tag.inplace_view in operator.tags or name is aten.set_:
            return operator(*args, **kwargs)
        from_gpu = any(tensor.is_cuda for tensor in tensors)
        to_gpu = kwargs["device"].type == "cuda" if kwargs.get("device") else from_gpu
        if name in INDEXING and args[0].is_cuda:
            check_devices(operator, args[:1] + args[2:], kwargs, True)
        elif name not in CROSSING:
            check_devices(operator, args if from_gpu == to_gpu else (), kwargs, to_gpu)
        if kwargs.get("pin_memory"):
            kwargs = kwargs | {"pin_memory": False}
        if not (from_gpu or to_gpu):
            return operator(*args, **kwargs)

        hosts = {id(tensor): as_host(tensor) for tensor in tensors}
        given = {id(hosts[id(tensor)]): tensor for tensor in tensors}
        args, kwargs = tree_map_only(Tensor, lambda tensor: hosts[id(tensor)], (args, kwargs))
        result = operator(*args, **kwargs | ({"device": torch.device("cpu")} if kwargs.get("device") else {}))
        return tree_map_only(Tensor, lambda t: given[id(t)] if id(t) in given else as_gpu(t) if to_gpu else t, result)


def claim_a_context():
    """Autograd asks torch's C++ hooks `hasPrimaryContext`, which needs a driver. Their `isBuilt` answers for it."""
    find_hooks = ctypes.CDLL("libtorch_cpu.so")._ZN2at6detail12getCUDAHooksEv
    find_hooks.restype = ctypes.POINTER(ctypes.POINTER(ctypes.c_void_p))
    hooks, is_built, has_primary_context = find_hooks(), 2, 4
    claim_a_context.methods = methods = (ctypes.c_void_p * 64)(*hooks[0][:64])
    methods[has_primary_context] = methods[is_built]
    hooks[0] = methods


def pytest_configure():
    claim_a_context()
    torch._C._ensureCUDADeviceGuardSet()
    torch._C._set_only_lift_cpu_tensors(True)
    torch.backends.cudnn.enabled = False
    clone = torch.UntypedStorage.clone
    torch.UntypedStorage.clone = lambda self: gpu_storage(clone(self.host)) if self.is_cuda else clone(self)
    answers = {"_lazy_init": None, "is_available": True, "current_device": 0, "device_count": 1}
    answers |= {"is_bf16_supported": True, "mem_get_info": (2**33, 2**33), "is_current_stream_capturing": False}
    answers |= dict.fromkeys(["get_rng_state", "set_rng_state", "manual_seed", "manual_seed_all", "synchronize"])
    for name, answer in answers.items():
        setattr(torch.cuda, name, lambda *_, answer=answer, **__: answer)
    torch.cuda.default_generators = (GpuGenerator(),)
    trainables.randomness.Generator = generator


@pytest.fixture(autouse=True)
def host_kernels():
    with HostKernels(), torch.autograd.set_multithreading_enabled(False):
        yield
