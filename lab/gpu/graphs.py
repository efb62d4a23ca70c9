"""Several launches queued as one, which costs the host about as much as one."""

import weakref
from typing import Any

from lab.gpu import streams
from lab.gpu.devices import api, bound, call


class LaunchChain:
    """A CUDA graph that runs the launches in turn. Each is a `Compiled.node`."""

    def __init__(self, launches: list[Any]) -> None:
        graph = call("cuGraphCreate", 0)
        weakref.finalize(self, api().cuGraphDestroy, graph).atexit = False
        nodes: list[Any] = []
        for launch in launches:
            nodes.append(call("cuGraphAddKernelNode", graph, nodes[-1:], len(nodes[-1:]), launch))
        ready = call("cuGraphInstantiate", graph, 0)
        weakref.finalize(self, api().cuGraphExecDestroy, ready).atexit = False
        self.queue = bound("cuGraphLaunch", ready, streams.ours())
        # The graph has copies of the parameters. Each of these reads one launch's again.
        self.refreshes = [
            bound("cuGraphExecKernelNodeSetParams", ready, *pair)
            for pair in zip(nodes, launches, strict=True)
        ]
