"""`lab.predict`: an operation is planned as for a GPU, and its launches are priced, not run."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from lab.base.arguments import mapped
from lab.base.views import Memory, View
from lab.kernels.rung import Launch
from lab.operations import comparison, matmul, reduction
from lab.operations.backends import Planner
from lab.prediction import gpus
from lab.prediction.errors import PredictionError
from lab.prediction.gpus import GpuLike, GpuProfile
from lab.prediction.launches import predict_launch
from lab.prediction.memory import Allocation
from lab.prediction.result import LIMITS, Prediction
from lab.prediction.sampling import Progress

_OPERATIONS = (
    matmul.matmul,
    comparison.compare,
    comparison.isclose,
    comparison.allclose,
    comparison.add_assign,
    reduction.reduce,
)


def predict(
    operation: Callable[..., Any],
    *args: Any,
    gpu: GpuLike = "H100",
    progress: Progress = None,
    **options: Any,
) -> Prediction:
    """How long `operation(*args, **options)` would take with its operands on a GPU, and why.

    It needs no GPU, and changes no argument. `np.broadcast_to(np.float32(0), shape)` stands in
    for an operand that is too large to make.
    """
    if not any(operation is known for known in _OPERATIONS):
        names = ", ".join(f"lab.{known.__name__}" for known in _OPERATIONS)
        raise TypeError(f"the operation must be one of {names}; for a kernel, use predict_kernel")
    if clash := {"backend", "cc", "limit"} & options.keys():
        raise TypeError(f"predict takes no {min(clash)}=; name the GPU with gpu=")
    profile = gpus.load(gpu)
    planner = Planner(profile.cc, profile.multiprocessors)
    operation(*args, **options, backend=planner)
    return predict_planned(planner, profile, operation.__name__, progress)


def predict_planned(
    planner: Planner, gpu: GpuProfile, name: str, progress: Progress = None
) -> Prediction:
    if not planner.launches:
        raise PredictionError(f"{name} launches no kernel for empty operands, so it has no time")
    allocations: dict[Memory, Allocation] = {}
    cached: list[Allocation] = []  # the most recently used last

    def priced(launch: Launch, arguments: tuple[Any, ...]) -> Prediction:
        used = []

        def placed(value: Any) -> Any:
            if not isinstance(value, View):
                return value
            own = allocations.setdefault(value.memory, Allocation("", value.memory.owner))
            used.append(own)
            return replace(value, memory=Memory(0, own))

        in_l2 = list(cached) if allocations else None
        given = launch.grid, launch.block, mapped(placed, arguments), launch.shared_bytes
        prediction = predict_launch(
            launch.kernel, *given, gpu, progress, in_l2, launch.starts_early
        )
        cached[:] = [*(old for old in cached if old not in used), *used]
        while sum(allocation.nbytes for allocation in cached) > gpu.l2_usable_bytes:
            del cached[0]
        return prediction

    launches = tuple(priced(*pair) for pair in planner.launches)
    longest = max(launches, key=lambda launch: launch.seconds - launch.resources["launch"])
    seconds = sum(launch.seconds for launch in launches)
    lines = [
        cost._replace(share=cost.share * launch.seconds / seconds)
        for launch in launches
        for cost in launch.lines
    ]
    choice = planner.choice
    return replace(
        longest,
        kernel=choice.rung.name if choice else name,
        settings=dict(choice.settings) if choice else {},
        seconds=seconds,
        resources={limit: sum(part.resources[limit] for part in launches) for limit in LIMITS},
        lines=tuple(sorted(lines, key=lambda cost: -cost.share)),
        instructions=sum(launch.instructions for launch in launches),
        dram_bytes=sum(launch.dram_bytes for launch in launches),
        launches=launches,
    )
