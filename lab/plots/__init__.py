"""Data from `lab.experiments` in, a matplotlib figure out. Nothing here touches pyplot."""

from lab.plots.maps import run_maps

__all__ = ["run_maps"]
