"""`kernel-lab bench`. Every figure is a ratio to a peer that is measured in the same run."""
