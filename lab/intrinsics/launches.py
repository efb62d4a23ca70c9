"""For a kernel that starts before the one ahead of it has quite ended. Only the lab's own can."""

from lab.intrinsics.instruction import Machine, instruction

LEAST_CC = (9, 0)


@instruction("griddepcontrol.wait;", cc=LEAST_CC)
def await_launch_ahead(machine: Machine) -> None:
    """`await_launch_ahead()`: wait until the launch ahead has ended, and its stores have arrived.

    The simulator ends each launch before it starts the next, so there it returns at once.
    """
