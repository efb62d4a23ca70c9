"""Asynchronous copies and tensor cores."""
