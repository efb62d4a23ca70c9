from lab import _numba
from lab.sim import *
