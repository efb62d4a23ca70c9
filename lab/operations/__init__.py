"""The public operations: they check arguments, lay out operands, and launch a rung."""
