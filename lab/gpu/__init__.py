"""The only package that knows the quirks of numba-cuda and of the CUDA driver.

NVIDIA's libraries are imported when first needed, so all of this can be imported without them.
"""
