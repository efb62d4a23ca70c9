"""How long each instruction keeps each part of the GPU busy, and how long its result takes."""

from dataclasses import dataclass
from math import log2

import numpy as np

from lab.base import dtypes as dt
from lab.base.hardware import LINE_BYTES, SECTOR_BYTES, WARP_SIZE
from lab.prediction.compiler.code import Cost, Node
from lab.prediction.errors import PredictionError
from lab.prediction.gpus import GpuProfile
from lab.prediction.reuse import Residence
from lab.prediction.traffic import Analysis, Traffic
from lab.sim.ir.opcodes import Op, Scope

PIPES = ("issue", "integer", "multiply", "float32", "float64", "special")
UNITS = (*PIPES, "tensor-cores", "l1", "l2", "dram", "atomics")
ISSUE, INTEGER, MULTIPLY, FLOAT32, FLOAT64, SPECIAL = range(len(PIPES))
TENSOR, L1, L2, DRAM, ATOMICS = range(len(PIPES), len(UNITS))
SCHEDULERS = 4  # in a multiprocessor; a warp stays with one
# DRAM's latency varies, and a block waits for its slowest load: this much longer for each doubling
# of its warps.
_SLOWEST_OF_MANY = 0.03
_SENDING_A_READ, _SENDING_A_WRITE = 1, 2  # cycles for L1 to pass the request for a line to L2
_PART_OF_A_SECTOR = 0.6  # writing it costs this much of a whole request to L2
_COALESCED_BY_L2 = 0.45  # of the reads that several multiprocessors make of one line at once
# Of the instructions of one operation, the share that wait for the one before.
_DEPENDENT_INTEGERS = 0.5
_DEPENDENT_FLOATS = 0.8
_RETRY = Cost(integer=2, float32=1, memory=2, control=1)  # a float atomic in shared memory loops
_WGMMA_ROWS, _WGMMA_DEPTH = 64, 16


@dataclass
class Pricer:
    gpu: GpuProfile
    analysis: Analysis
    residence: Residence
    local_misses: float  # the share of local memory that does not fit in L1,
    local_overflow: float  # and not in L2 either

    def of_cost(self, cost: Cost) -> np.ndarray:
        """Cycles of a multiprocessor, for each of UNITS."""
        gpu, cycles = self.gpu, np.zeros(len(UNITS))
        cycles[ISSUE] = (sum(cost) + cost.float64) / gpu.issue_rate  # float64 holds it for two
        cycles[INTEGER] = cost.integer / gpu.integer_rate
        cycles[MULTIPLY] = cost.multiply / gpu.integer_multiply_rate
        cycles[FLOAT32] = cost.float32 / gpu.float32_rate
        cycles[FLOAT64] = cost.float64 / gpu.float64_rate
        cycles[SPECIAL] = cost.special / gpu.special_rate + cost.conversion / gpu.conversion64_rate
        return cycles

    def demand(self, node: Node) -> np.ndarray:
        """For one warp. The parts that multiprocessors share count as if each had an even share."""
        gpu, cycles = self.gpu, self.of_cost(node.cost)
        if node.place and node.place.nbytes:
            self._access(node, self.analysis.of(node), cycles)
        elif node.op is Op.SHUFFLE:
            cycles[L1] = node.cost.memory / gpu.shuffle_rate
        elif node.kind == "barrier":
            cycles[SPECIAL] = 1 / gpu.barrier_rate
        elif node.kind == "intrinsic" and node.detail.flops:
            flops = node.detail.flops * WARP_SIZE
            cycles[TENSOR] = flops / self._tensor_flops(node) * gpu.multiprocessors * gpu.clock_hz
            if node.detail.spec.is_asynchronous:  # it reads both operands from shared memory
                columns = flops * SCHEDULERS / (2 * _WGMMA_ROWS * _WGMMA_DEPTH)
                cycles[L1] = (_WGMMA_ROWS + columns) * _WGMMA_DEPTH * 2 / LINE_BYTES / SCHEDULERS
        return cycles

    def local_lines(self, loads: float, stores: float) -> np.ndarray:
        """Of local memory, where a line has a word for each lane. Stores go through to L2."""
        gpu, cycles = self.gpu, self.of_cost(Cost(memory=loads + stores))
        cycles[L1] = (loads + stores) / gpu.l1_rate
        reads = loads * self.local_misses / gpu.l2_read_bandwidth
        cycles[L2] = self._shared(LINE_BYTES * (reads + stores / gpu.l2_write_bandwidth))
        moved = LINE_BYTES * (loads + stores) * self.local_overflow
        cycles[DRAM] = self._shared(moved / gpu.dram_copy_bandwidth)
        return cycles

    def _shared(self, seconds: float) -> float:
        return seconds * self.gpu.clock_hz * self.residence.multiprocessors

    def _tensor_flops(self, node: Node) -> float:
        gpu, name = self.gpu, node.detail.spec.name
        kind = name.removesuffix("_k8")
        flops = gpu.wgmma_flops if name.startswith("wgmma") else getattr(gpu, f"{kind}_flops")
        if not flops:
            raise PredictionError(f"{gpu.name} has no tensor cores for {name}:\n  {node.site}")
        return flops

    def _access(self, node: Node, traffic: Traffic, cycles: np.ndarray) -> None:
        gpu, place = self.gpu, node.place
        assert place is not None
        cycles[L1], is_load = traffic.wavefronts / gpu.shared_rate, node.kind == "load"
        if place.space == "local":
            lines = (
                traffic.wavefronts + traffic.sectors * SECTOR_BYTES / LINE_BYTES
            ) / 2  # part of one costs less
            cycles[L2:] = self.local_lines(lines * is_load, lines * (not is_load))[L2:]
        if place.space == "shared" and node.kind == "atomic":
            cycles[L1] = self._shared_atomic(node, traffic)
            if _is_retried(node):
                cycles[: len(PIPES)] += traffic.repeats * self.of_cost(_RETRY)[: len(PIPES)]
        if place.space != "global":
            return
        lines, nbytes = traffic.l2_lines, traffic.l2_sectors * SECTOR_BYTES
        if is_load:
            in_l2 = max(lines / gpu.l2_scattered_reads_per_second, nbytes / gpu.l2_read_bandwidth)
            in_l2 *= 1 - _COALESCED_BY_L2 * traffic.in_common
            # A miss is served again when it is filled, and a stray one in both halves of L2.
            fills = traffic.dram_lines * (1 + traffic.at_random)
            in_l2 += fills / gpu.l2_scattered_reads_per_second
            bandwidth, scattered = gpu.dram_read_bandwidth, gpu.dram_scattered_reads_per_second
        else:
            # A request costs something by itself, and something for each sector.
            one, whole = 1 / gpu.l2_scattered_writes_per_second, LINE_BYTES / gpu.l2_write_bandwidth
            sector = max(whole - one, 0) / (LINE_BYTES // SECTOR_BYTES - 1)
            filled = min(traffic.ideal_sectors / (traffic.sectors or 1), 1)
            sector += (1 - filled) * max(_PART_OF_A_SECTOR * one - sector, 0)
            in_l2 = lines * (one - sector) + traffic.l2_sectors * sector
            # Writing among reads is slower than either alone, as a copy shows.
            bandwidth = 1 / (2 / gpu.dram_copy_bandwidth - 1 / gpu.dram_read_bandwidth)
            scattered = gpu.dram_scattered_writes_per_second
            if (
                node.kind == "store"
            ):  # a stray part of a sector holds its place until the rest comes
                in_l2 += (1 - filled) * traffic.dram_lines * traffic.at_random / scattered
        if not place.is_background:
            cycles[L1] = max(cycles[L1], lines * (_SENDING_A_READ if is_load else _SENDING_A_WRITE))
        if node.kind == "atomic":
            cycles[L1] = max(cycles[L1], traffic.wavefronts * traffic.repeats / gpu.shared_rate)
            spread = traffic.l2_sectors / gpu.scattered_atomics_per_second
            lanes = traffic.ideal_sectors * SECTOR_BYTES / place.nbytes
            spread = max(spread, lanes / gpu.coalesced_atomics_per_second * node.args[0].varies)
            cycles[ATOMICS], in_l2 = (
                self._shared(max(traffic.hot_seconds, spread)),
                max(in_l2, spread),
            )
        cycles[L2] = max(self._shared(in_l2), nbytes * traffic.receivers / gpu.l2_bytes_per_cycle)
        in_dram = max(
            traffic.dram_bytes / bandwidth, traffic.dram_lines * traffic.at_random / scattered
        )
        cycles[DRAM] = self._shared(in_dram)

    def _shared_atomic(self, node: Node, traffic: Traffic) -> float:
        gpu, addend = self.gpu, node.args[-1]
        if _is_retried(node):
            apart, together = (
                gpu.shared_float_atomic_rate,
                gpu.same_address_shared_float_atomic_rate,
            )
        elif node.detail == "add" and addend.is_constant and addend.value == 1:
            return traffic.wavefronts / gpu.shared_rate  # the hardware counts the lanes instead
        else:
            apart = gpu.shared_integer_atomic_rate
            together = gpu.same_address_shared_integer_atomic_rate
        turns = traffic.repeating if _is_retried(node) else traffic.repeats - 1
        return traffic.wavefronts / apart + turns / (WARP_SIZE * together)

    def latency(self, node: Node, overlap: float = 1) -> float:
        """Cycles until its result can be used. `overlap` rounds of its loop wait together."""
        gpu, cost = self.gpu, node.cost
        if node.place and node.kind != "store" and not node.is_free:
            return self._wait_for(node, overlap)
        if node.kind == "exchange":
            return gpu.shuffle_latency
        if node.kind == "intrinsic":
            return gpu.mma_latency if node.detail.flops else 0
        if node.kind == "register":
            return gpu.special_latency
        whole = (cost.integer + cost.multiply) * gpu.integer_latency
        real = cost.float32 * gpu.float32_latency + cost.float64 * gpu.float64_latency
        if sum(cost) > 1:
            whole, real = whole * _DEPENDENT_INTEGERS, real * _DEPENDENT_FLOATS
        # A division or a function of floats branches around its rare cases.
        chain = whole + real + (cost.control >= 3) * gpu.branch_latency
        return chain + cost.special * gpu.special_latency + cost.conversion * gpu.conversion_latency

    def _wait_for(self, node: Node, overlap: float) -> float:
        gpu, traffic = self.gpu, self.analysis.of(node)
        assert node.place is not None
        if node.place.space == "shared":
            turns = traffic.repeats if node.kind == "atomic" and _is_retried(node) else 1
            return (gpu.shared_latency * turns + 2 * traffic.wavefronts) / overlap
        is_local = node.place.space == "local"
        chances = (traffic.misses_l1, traffic.misses_l2)
        chances = (self.local_misses, self.local_overflow) if is_local else chances
        to_l2, to_dram = (min(chance * overlap, 1) for chance in chances)
        cycles = gpu.l1_latency + to_l2 * (gpu.l2_latency - gpu.l1_latency)
        warps = max(self.analysis.sample.blocks.threads / WARP_SIZE, 1)
        slowest = gpu.dram_latency * (1 + _SLOWEST_OF_MANY * log2(2 * warps))
        cycles += to_dram * (slowest - gpu.l2_latency)
        return cycles / overlap + traffic.wavefronts

    def stall(self, node: Node) -> float:
        """Cycles for which the warp does nothing else."""
        if node.kind == "barrier":
            return self.gpu.barrier_latency
        if node.op is Op.FENCE:
            return self.gpu.l2_latency if node.detail is Scope.GRID else self.gpu.shared_latency
        return 0


def _is_retried(atomic: Node) -> bool:
    """Shared memory has atomics only for 32-bit integers; others compare and swap in a loop."""
    return atomic.dtype not in (dt.INT32, dt.UINT32) and atomic.detail not in ("exch", "cas")
