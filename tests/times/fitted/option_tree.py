"""Finance: the price of American puts, on a binomial tree."""

import math
from functools import cache

from numba import cuda, float32, float64
from timed_inputs import noise, up, zeros

SMALL = (8, 12)
NODES, RATE = 128, 0.03


@cuda.jit(device=True)
def tree(volatility, steps):
    """The logarithm of a move up, and the discounted chances of a move up and down."""
    dt = float32(1) / float32(steps)
    move, growth = volatility * math.sqrt(dt), math.exp(float32(RATE) * dt)
    chance = (growth - math.exp(-move)) / (math.exp(move) - math.exp(-move))
    return move, chance / growth, (float32(1) - chance) / growth


@cache
def serial(real):
    @cuda.jit
    def by_thread(spots, strikes, volatilities, steps, out):
        values, i = cuda.local.array(NODES, real), cuda.grid(1)
        if i >= out.size:
            return
        move, rise, fall = tree(real(volatilities[i]), steps)
        spot, strike, factor = real(spots[i]), real(strikes[i]), math.exp(move + move)
        for j in range(steps + 1):
            values[j] = max(strike - spot * math.exp(move * real(2 * j - steps)), real(0))
        for level in range(steps - 1, -1, -1):
            price = spot * math.exp(-move * real(level))
            for j in range(level + 1):
                values[j] = max(rise * values[j + 1] + fall * values[j], strike - price)
                price *= factor
        out[i] = values[0]

    return by_thread


@cuda.jit
def by_block(spots, strikes, volatilities, steps, out):
    values, i, j = cuda.shared.array((2, NODES), float32), cuda.blockIdx.x, cuda.threadIdx.x
    move, rise, fall = tree(volatilities[i], steps)
    spot, strike = spots[i], strikes[i]
    values[steps & 1, j] = max(strike - spot * math.exp(move * float32(2 * j - steps)), float32(0))
    for level in range(steps - 1, -1, -1):
        cuda.syncthreads()
        if j <= level:
            later = (level + 1) & 1
            held = rise * values[later, j + 1] + fall * values[later, j]
            values[level & 1, j] = max(
                held, strike - spot * math.exp(move * float32(2 * j - level))
            )
    if j == 0:
        out[i] = values[0, 0]


def family_option_tree(sizes=((1000, 24), (100_000, 127), (500_000, 50))):
    for n, steps in sizes:
        market = 8 + 4 * noise(n), 8 + 4 * noise(n, seed=1), 0.1 + 0.4 * noise(n, seed=2)
        size, args = f"{n} of {steps} steps", (*market, steps, zeros(n))
        for real in (float32, float64):
            yield size, f"a thread each, {real.name}", (serial(real), up(n, 128), 128, 0, args)
        yield size, "a block each", (by_block, n, 32 * up(steps + 1, 32), 0, args)
