"""Finance: the price of European call options, by the closed formula."""

import math

from numba import cuda, float32
from timed_inputs import noise, up, zeros

SMALL = 300


@cuda.jit
def textbook(spots, strikes, years, out):
    i = cuda.grid(1)
    if i < out.size:
        spread = 0.3 * math.sqrt(years[i])
        d = (math.log(spots[i] / strikes[i]) + (0.02 + 0.3**2 / 2) * years[i]) / spread
        paid = strikes[i] * math.exp(-0.02 * years[i]) * math.erfc((spread - d) / math.sqrt(2)) / 2
        out[i] = spots[i] * math.erfc(-d / math.sqrt(2)) / 2 - paid


@cuda.jit(device=True)
def normal(d):
    return float32(0.5) + float32(0.5) * math.erf(d * float32(0.70710678))


@cuda.jit(device=True)
def price(spot, strike, time):
    spread = float32(0.3) * math.sqrt(time)
    d = (math.log(spot / strike) + float32(0.065) * time) / spread
    return spot * normal(d) - strike * math.exp(float32(-0.02) * time) * normal(d - spread)


@cuda.jit
def in_singles(spots, strikes, years, out):
    i = cuda.grid(1)
    if i < out.size:
        out[i] = price(spots[i], strikes[i], years[i])


@cuda.jit(fastmath=True)
def grid_stride(spots, strikes, years, out):
    for i in range(cuda.grid(1), out.size, cuda.gridsize(1)):
        out[i] = price(spots[i], strikes[i], years[i])


def family_black_scholes(sizes=(50_000, 1_000_000, 16_000_000)):
    for n in sizes:
        args = *(noise(n, seed=seed) + 0.5 for seed in range(3)), zeros(n)
        yield n, "Python floats", (textbook, up(n, 256), 256, 0, args)
        yield n, "float32", (in_singles, up(n, 64), 64, 0, args)
        yield n, "grid stride", (grid_stride, min(up(n, 512), 480), 128, 0, args)
