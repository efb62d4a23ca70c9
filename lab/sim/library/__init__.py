"""Everything that a kernel can call: for each function, its types and its meaning in NumPy.

Importing these modules fills the registry.
"""

from lab.sim.library import (  # noqa: F401
    array_methods,
    atomics,
    attributes,
    builtin,
    half,
    indexing,
    instructions,
    iteration,
    libdevice,
    mathematics,
    operators,
    spaces,
    tensor,
    threads,
    tuples,
    ufuncs,
    warp,
)
