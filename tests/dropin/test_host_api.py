"""What libraries ask of Numba on the host, besides launches and copies."""

import copy
import os
import warnings

import numba
import numpy as np
import pytest
from numba import cuda, float32, float64

import lab
from lab import dropin
from lab._numba import HAS_NUMBA_CUDA
from lab.gpu import status

pytestmark = pytest.mark.usefixtures("on")


@pytest.fixture
def fill():
    @cuda.jit
    def fill(values, number):
        tile = cuda.shared.array(8, float32)
        tile[cuda.threadIdx.x] = number
        values[cuda.grid(1)] = tile[cuda.threadIdx.x]

    return fill


class Holder:
    def __init__(self, array, **changes):
        self.array = array
        self.__cuda_array_interface__ = array.__cuda_array_interface__ | changes


def warned(work):
    with warnings.catch_warnings(record=True, action="always") as record:
        work()
    assert all(w.category is dropin.KernelWarning and w.filename == __file__ for w in record)
    return [str(each.message) for each in record]


class TestFaults:
    @pytest.fixture
    def largest(self):
        @cuda.jit
        def largest(values, best):
            if values[cuda.grid(1)] > best[0]:
                cuda.atomic.max(best, 0, values[cuda.grid(1)])

        def run():
            largest[2, 32](np.arange(64.0), best := np.zeros(1))
            assert best[0] == 63

        return run

    def test_they_raise_by_default_and_say_how_to_go_on(self, largest):
        with pytest.raises(dropin.KernelFault, match=r'(?s)global-race.*faults="warn"'):
            largest()

    def test_on_request_they_warn_once_for_each_place(self, largest):
        assert dropin.enable(faults="warn")
        (message,) = warned(lambda: (largest(), dropin.enable(), largest()))
        assert "global-race" in message
        dropin.enable(faults="raise")
        with pytest.raises(dropin.KernelFault):
            largest()

    def test_the_environment_decides_unless_the_program_does(self, largest, monkeypatch):
        monkeypatch.setenv("KERNEL_LAB_FAULTS", "warn")
        assert len(warned(largest)) == 1
        monkeypatch.setenv("KERNEL_LAB_FAULTS", "ignore")
        with pytest.raises(ValueError, match=r"KERNEL_LAB_FAULTS.*ignore"):
            largest()
        dropin.enable(faults="raise")
        with pytest.raises(dropin.KernelFault):
            largest()
        with pytest.raises(ValueError, match="warn"):
            dropin.enable(faults="quiet")

    def test_hints_about_correctness_warn_and_those_about_speed_do_not(self):
        @cuda.jit
        def slips(x):
            i = cuda.grid(1)
            assert i < 3
            x[32 * i - 96] *= 0.5

        x = np.ones(96, np.float32)
        messages = warned(lambda: [slips[1, 4](x) for _ in range(2)])
        assert sorted(m.split()[3] for m in messages) == ["ignored-exception", "negative-index"]


class TestTheArrayInterface:
    def test_a_wrapper_is_the_array_that_it_describes(self, fill):
        table = cuda.device_array((4, 2), np.float32)
        column = Holder(table[:, 1])
        fill[1, 4](column, 5)
        assert table.copy_to_host()[:, 1].tolist() == [5] * 4
        assert cuda.is_cuda_array(column)
        assert cuda.as_cuda_array(column).strides == (8,)
        with pytest.raises(dropin.KernelFault, match="uninitialized-read"):
            cuda.jit(lambda x: print(x[0, 0]))[1, 1](Holder(table))

    def test_of_mapped_memory_and_of_records(self, fill):
        fill[1, 2](Holder(mapped := cuda.mapped_array(2)), 3)
        assert mapped.tolist() == [3, 3]
        points = np.array([(1, 2.0)], [("id", np.int32), ("x", np.float32)])
        assert cuda.as_cuda_array(Holder(cuda.to_device(points))).copy_to_host() == points

    def test_a_kernel_may_name_one(self):
        outer = Holder(cuda.to_device(np.zeros(1)))

        @cuda.jit
        def bump():
            outer[0] += 1

        bump[1, 1]()
        bump[1, 1]()
        assert outer.array[0] == 2

    def test_other_memory_is_never_touched(self, fill):
        array = cuda.device_array(4)
        with pytest.raises(ValueError, match="not the simulator's"):
            fill[1, 1](Holder(array, data=(4096, False)), 1)
        with pytest.raises(ValueError, match="more memory"):
            fill[1, 1](Holder(array, shape=(5,)), 1)

    def test_device_arrays_are_numbas_class(self):
        kind, array = cuda.devicearray.DeviceNDArray, cuda.to_device(np.arange(4.0))
        assert isinstance(array, kind)
        assert isinstance(array, cuda.devicearray.DeviceNDArrayBase)
        every_other = kind((2,), (16,), array.dtype, gpu_data=array[1:].gpu_data)
        assert every_other.copy_to_host().tolist() == [1, 3]
        assert lab.reduce(array, "sum") == 6

    def test_memset_counts_as_a_write(self):
        cuda.driver.device_memset(array := cuda.device_array(2, np.int16), 1, array.nbytes)
        cuda.jit(lambda x: x.fill(x.sum()))[1, 1](array)
        assert array[1] == 2 * 257

    def test_a_deep_copy_has_memory_of_its_own(self, fill):
        array = cuda.to_device(np.zeros(2))
        fill[1, 2](twin := copy.deepcopy(array), 1)
        assert (array[0], twin[0]) == (0, 1)


class TestCompiledForms:
    def test_each_set_of_types_has_one(self, fill):
        assert fill.signatures == []
        for dtype in (np.float32, np.float64, np.float32):
            fill[1, 2](np.zeros(2, dtype), 1.0)
        assert fill.signatures == [(float32[::1], float64), (float64[::1], float64)]
        assert set(fill.get_shared_mem_per_block().values()) == {32}
        form = fill.overloads[fill.signatures[0]]
        assert form.max_cooperative_grid_blocks((32, 32)) == 2 * 132
        assert not form.cooperative

    def test_none_is_left_for_a_gpu_to_mistake(self, fill):
        declared = cuda.jit("void(float32[:], float32)")(fill.py_func)
        assert declared.specialized
        assert len(declared.overloads) == 1
        dropin.disable()
        assert (declared.overloads, declared.specialized) == ({}, False)

    def test_specialize(self, fill):
        special = fill.specialize(x := np.zeros(2), 1)
        special[1, 2](x, 4)
        assert x.tolist() == [4, 4]
        assert special.get_shared_mem_per_block() == 32
        assert fill.specialize(x, 2) is special

    def test_recompile_reads_globals_again(self):
        number = 1
        store = cuda.jit(lambda x: x.fill(number))
        store[1, 1](x := np.zeros(1))
        number = 2
        store.recompile()
        store[1, 1](x)
        assert x[0] == 2

    @pytest.mark.skipif(not HAS_NUMBA_CUDA, reason="needs numba-cuda")
    def test_nvidias_compiler_answers_what_only_it_knows(self, fill, capsys):
        fill[1, 2](x := np.zeros(2), 1)
        (signature,) = fill.signatures
        assert "st.global" in fill.inspect_asm()[signature]
        assert "store double" in fill.inspect_llvm(signature)
        assert fill.get_regs_per_thread()[signature] == lab.machine_code(fill, x, 1).registers
        fill.inspect_types()
        assert "array(float64, 1d, C)" in capsys.readouterr().out
        assert lab.simulate(fill, 1, 2, x, 1).occupancy.registers_from == "estimated"

    def test_without_it_or_a_launch_the_error_says_so(self, fill, monkeypatch):
        with pytest.raises(TypeError, match="inspect_sass needs a signature"):
            fill.inspect_sass()
        fill[1, 2](np.zeros(2), 1)
        monkeypatch.setattr(status, "compiler_missing", lambda: "it is missing")
        for name in ("inspect_asm", "inspect_sass", "inspect_types", "get_regs_per_thread"):
            with pytest.raises(NotImplementedError, match=f"{name} needs NVIDIA's compiler"):
                getattr(fill, name)()

    def test_launch_objects(self, fill):
        launch = fill[2, (4, 2), 0, 16]
        assert (launch.griddim, launch.blockdim, launch.sharedmem) == ((2, 1, 1), (4, 2, 1), 16)
        assert launch.dispatcher is fill.forall(5).dispatcher is fill


class TestTheDevice:
    def test_contexts(self, monkeypatch):
        monkeypatch.delattr(os, "sysconf", raising=False)  # as on Windows
        context = cuda.current_context()
        context.deallocations.clear()
        assert len(context.memory_manager.deallocations) == 0
        free, total = context.get_memory_info()
        assert 0 < free <= total
        assert cuda.require_context(lambda: 7)() == 7

    def test_attributes(self):
        device = cuda.get_current_device()
        assert device.L2_CACHE_SIZE == 50 * 2**20
        assert cuda.driver.Device(0).WARP_SIZE == 32
        assert device.name.decode() == device.name

    @pytest.mark.parametrize(
        ("name", "attempt"),
        [
            ("MAXIMUM_TEXTURE1D_WIDTH", lambda: cuda.get_current_device().MAXIMUM_TEXTURE1D_WIDTH),
            ("create_module_ptx", lambda: cuda.current_context().create_module_ptx("")),
            ("get_ipc_handle", lambda: cuda.device_array(1).get_ipc_handle()),
            ("set_memory_manager", lambda: cuda.set_memory_manager(object)),
        ],
    )
    def test_what_is_unsupported_is_named(self, name, attempt):
        with pytest.raises(NotImplementedError, match=name):
            attempt()


class TestUfuncs:
    @pytest.fixture
    def add(self):
        @numba.vectorize(["(float32, int8)"], target="cuda")
        def add(x, y):
            return x * 0.5 + y

        return add

    def test_the_result_is_inferred_and_device_arrays_broadcast(self, add):
        column, row = np.float32([[2], [4]]), np.int8([[1, 2, 3]])
        got = add(cuda.to_device(column), cuda.to_device(row)).copy_to_host()
        np.testing.assert_array_equal(got, np.float64([[2, 3, 4], [3, 4, 5]]), strict=True)

    def test_numbas_own_wrong_broadcast_is_pointed_out(self, add):
        (message,) = warned(lambda: add(np.ones((2, 3), np.float32), np.int8([1, 2, 3])))
        assert "Reshape that operand to (1, 3)" in message

    def test_a_gufunc_repeats_a_number_and_a_row(self):
        signature = "void(float64[:], float64[:], float64, float64[:])"

        @numba.guvectorize([signature], "(n),(n),()->(n)", target="cuda")
        def blend(row, other, share, out):
            for j in range(row.size):
                out[j] = row[j] + share * other[j]

        rows, other = np.arange(6.0).reshape(3, 2), np.array([10.0, 20.0])
        assert blend(rows, other, 0.5).tolist() == (rows + 0.5 * other).tolist()
