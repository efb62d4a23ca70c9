"""Everything that a kernel can call: for each function, its types and the opcodes that it becomes.

Importing these modules fills the registry.
"""

import lab.sim.frontend.library.atomics
import lab.sim.frontend.library.attributes
import lab.sim.frontend.library.builtin
import lab.sim.frontend.library.clusters
import lab.sim.frontend.library.half
import lab.sim.frontend.library.instructions
import lab.sim.frontend.library.libdevice
import lab.sim.frontend.library.spaces
import lab.sim.frontend.library.ufuncs
import lab.sim.frontend.library.warp  # noqa: F401
