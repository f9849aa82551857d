"""Builds the one C module. It is optional: without a compiler, NumPy does its work."""

import sys

from setuptools import Extension, setup

# Without the second flag, GCC does not vectorise a loop that compares floats.
flags = [] if sys.platform == "win32" else ["-O3", "-fno-trapping-math"]
kernels = Extension(
    "constrained.kernels.native",
    ["constrained/kernels/native.c"],
    extra_compile_args=flags,
    optional=True,
)
setup(ext_modules=[kernels])
