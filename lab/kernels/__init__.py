"""The kernels. Each family is a ladder, and each rung of a ladder is one file."""
