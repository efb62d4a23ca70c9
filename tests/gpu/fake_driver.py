"""Stands in for the CUDA driver. It runs nothing, and notes what it is asked to queue."""

import ctypes
import threading
from itertools import count
from types import SimpleNamespace
from unittest.mock import MagicMock


class _Names:
    def __getattr__(self, name):
        return name


def _sizes(launch):
    lengths = (getattr(launch, f"{of}Dim{x}") for of in ("grid", "block") for x in "XYZ")
    return *lengths, launch.sharedMemBytes


class FakeDriver:
    """A context is its GPU's index plus 100, and a tensor map holds only its address."""

    CUstream, CUdevice_attribute = int, _Names()

    def __init__(self):
        self.version, self.has_pools = 13000, True
        self.log, self.blocks = [], {}
        self.on_launch = lambda function, parameters: None
        self.copy_parameters = lambda address: address
        self._stacks, self._addresses = {}, count(1 << 40, 1 << 32)

    def __getattr__(self, name):
        """Types and constants are mocks. Any other call is noted, and succeeds."""
        if not name.startswith("cu") or name.startswith("cuuint"):
            return MagicMock()
        return lambda *arguments: (self.log.append((name, *arguments)), 0)

    def calls(self, *names):
        return [entry for entry in self.log if entry[0] in names]

    @property
    def stack(self):
        return self._stacks.setdefault(threading.current_thread(), [None])

    def cuDriverGetVersion(self):
        return 0, self.version

    def cuDevicePrimaryCtxRetain(self, index):
        return 0, 100 + index

    def cuCtxSetCurrent(self, context):
        self.stack[-1] = context
        return (0,)

    def cuCtxPushCurrent(self, context):
        return (self.stack.append(context),)

    def cuCtxPopCurrent(self):
        return 0, self.stack.pop()

    def cuCtxGetCurrent(self):
        return 0, self.stack[-1]

    def cuCtxGetId(self, context):
        return not self.stack[-1], self.stack[-1]

    def cuCtxGetDevice(self):
        return 0, self.stack[-1] - 100

    def cuDeviceGetName(self, length, index):
        return 0, b"Fake GPU\0"

    def cuDeviceGetAttribute(self, name, index):
        figures = {"MAJOR": 9, "MINOR": 0, "COUNT": 132, "SIZE": 50 << 20}
        return 0, figures.get(name.rpartition("_")[2], self.has_pools)

    def cuPointerGetAttributes(self, *_):
        return 0, (None, 0)

    def cuMemAllocFromPoolAsync(self, nbytes, pool, stream):
        self.blocks[address := next(self._addresses)] = nbytes
        return 0, address

    def cuMemFreeAsync(self, address, stream):
        del self.blocks[address]
        return (self.log.append(("cuMemFreeAsync", address, self.stack[-1])),)

    def CUtensorMap(self, _ptr):
        return ctypes.c_int64.from_address(_ptr)

    def cuTensorMapEncodeTiled(self, dtype, rank, address, *_):
        descriptor = (ctypes.c_int64 * 16)(address)
        return 0, SimpleNamespace(getPtr=lambda: ctypes.addressof(descriptor))

    def cuTensorMapReplaceAddress(self, descriptor, address):
        descriptor.value = address
        return (0,)

    def cuLaunchKernel(self, function, *rest):
        self.log.append(("cuLaunchKernel", function, *rest[:7]))
        return (self.on_launch(function, self.copy_parameters(rest[8])),)

    def cuLaunchKernelEx(self, config, function, *rest):
        return self.cuLaunchKernel(function, *_sizes(config), config.hStream, *rest)

    CUDA_KERNEL_NODE_PARAMS = CUlaunchConfig = SimpleNamespace

    def cuGraphCreate(self, flags):
        return 0, []

    def cuGraphAddKernelNode(self, graph, after, count, launch):
        assert after == [len(graph) - 1][: len(graph)]
        graph.append((launch, self.copy_parameters(launch.kernelParams)))
        return 0, len(graph) - 1

    def cuGraphInstantiate(self, graph, flags):
        return 0, list(graph)

    def cuGraphExecKernelNodeSetParams(self, graph, node, launch):
        graph[node] = launch, self.copy_parameters(launch.kernelParams)
        return (0,)

    def cuGraphLaunch(self, graph, stream):
        for launch, parameters in graph:
            self.log.append(("cuLaunchKernel", launch.func, *_sizes(launch)))
            self.on_launch(launch.func, parameters)
        return (0,)
