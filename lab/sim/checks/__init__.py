"""The observers that find faults, and legal code that was probably not meant."""

from lab.intrinsics.instruction import Operand
from lab.sim.checks.barriers import BarrierCheck
from lab.sim.checks.bounds import BoundsCheck
from lab.sim.checks.clusters import ClusterCheck
from lab.sim.checks.races import RaceCheck
from lab.sim.checks.registers import RegisterCheck
from lab.sim.checks.totals import TotalsCheck
from lab.sim.checks.unwritten import UnwrittenCheck
from lab.sim.runtime.launch import LaunchState


def attach(launch: LaunchState) -> None:
    BoundsCheck(launch)
    races = RaceCheck(launch)
    if launch.program.cluster > 1:
        ClusterCheck(launch, races.ordering)
    UnwrittenCheck(launch)
    BarrierCheck(launch)
    if any(Operand.TOTALS in instruction.operands for instruction in launch.program.instructions):
        TotalsCheck(launch)
    if any(instruction.name.endswith("_registers") for instruction in launch.program.instructions):
        RegisterCheck(launch)
