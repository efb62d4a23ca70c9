"""`kernel-lab grade`: marks a class's notebooks. It guards against mishaps, and is no sandbox."""
