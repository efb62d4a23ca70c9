"""GPU instructions that Numba lacks. Each runs on a GPU and on the simulator."""

from ml_dtypes import bfloat16

from lab.intrinsics import launches  # noqa: F401  # not public, but the simulator must know it
from lab.intrinsics.cluster import (
    cluster_arrive,
    cluster_arrive_relaxed,
    cluster_dims,
    cluster_rank,
    cluster_sync,
    cluster_wait,
    remote_shared,
)
from lab.intrinsics.copies import (
    copy_async,
    copy_cached_or_zero,
    copy_commit,
    copy_or_zero,
    copy_wait,
    copy_word_or_zero,
)
from lab.intrinsics.loops import unrolled
from lab.intrinsics.mbarrier import (
    barrier_arrive,
    barrier_arrive_remote,
    barrier_expect,
    barrier_init,
    barrier_test,
    barrier_wait,
    sync_named,
)
from lab.intrinsics.mma import (
    load_matrices,
    load_matrices_transposed,
    mma_bfloat16,
    mma_float16,
    mma_float16_k8,
    mma_float64,
    mma_tf32,
    store_matrices_transposed,
)
from lab.intrinsics.roles import elect_one, give_registers, take_registers
from lab.intrinsics.scalar import (
    add_half2,
    high_half,
    low_half,
    pack_half2,
    round_to_bfloat2,
    round_to_half2,
)
from lab.intrinsics.tma import (
    TensorMap,
    fence_async,
    tma_load,
    tma_load_multicast,
    tma_prefetch_map,
    tma_store,
    tma_store_wait,
)
from lab.intrinsics.vectors import load_vector, store_vector
from lab.intrinsics.wgmma import (
    make_wgmma,
    wgmma_bfloat16,
    wgmma_commit,
    wgmma_fence,
    wgmma_finish,
    wgmma_float16,
    wgmma_wait,
)

__all__ = [
    "TensorMap",
    "add_half2",
    "barrier_arrive",
    "barrier_arrive_remote",
    "barrier_expect",
    "barrier_init",
    "barrier_test",
    "barrier_wait",
    "bfloat16",
    "cluster_arrive",
    "cluster_arrive_relaxed",
    "cluster_dims",
    "cluster_rank",
    "cluster_sync",
    "cluster_wait",
    "copy_async",
    "copy_cached_or_zero",
    "copy_commit",
    "copy_or_zero",
    "copy_wait",
    "copy_word_or_zero",
    "elect_one",
    "fence_async",
    "give_registers",
    "high_half",
    "load_matrices",
    "load_matrices_transposed",
    "load_vector",
    "low_half",
    "make_wgmma",
    "mma_bfloat16",
    "mma_float16",
    "mma_float16_k8",
    "mma_float64",
    "mma_tf32",
    "pack_half2",
    "remote_shared",
    "round_to_bfloat2",
    "round_to_half2",
    "store_matrices_transposed",
    "store_vector",
    "sync_named",
    "take_registers",
    "tma_load",
    "tma_load_multicast",
    "tma_prefetch_map",
    "tma_store",
    "tma_store_wait",
    "unrolled",
    "wgmma_bfloat16",
    "wgmma_commit",
    "wgmma_fence",
    "wgmma_finish",
    "wgmma_float16",
    "wgmma_wait",
]
