"""Images: every point of an edge votes for all the straight lines through it."""

import numpy as np
from numba import cuda, int32
from timed_inputs import integers, up, zeros

SMALL = (200, 6)
SIDE, BINS = 512, 2048


@cuda.jit(device=True)
def distance(points, normals, point, angle):
    along = points[point, 0] * normals[angle, 0] + points[point, 1] * normals[angle, 1]
    return (along >> 10) + BINS // 2


@cuda.jit
def by_point(points, normals, votes):
    point = cuda.grid(1)
    if point < len(points):
        for angle in range(len(normals)):
            cuda.atomic.add(votes, (angle, distance(points, normals, point, angle)), 1)


@cuda.jit
def by_pair(points, normals, votes):
    angle, point = cuda.threadIdx.x, cuda.blockIdx.x
    cuda.atomic.add(votes, (angle, distance(points, normals, point, angle)), 1)


@cuda.jit
def by_angle(points, normals, votes):
    own, angle, t = cuda.shared.array(BINS, int32), cuda.blockIdx.x, cuda.threadIdx.x
    for i in range(t, BINS, cuda.blockDim.x):
        own[i] = 0
    cuda.syncthreads()
    for point in range(t, len(points), cuda.blockDim.x):
        cuda.atomic.add(own, distance(points, normals, point, angle), 1)
    cuda.syncthreads()
    for i in range(t, BINS, cuda.blockDim.x):
        votes[angle, i] = own[i]


def family_hough(sizes=((4000, 180), (60_000, 360), (500_000, 90))):
    for n, count in sizes:
        angles = np.linspace(0, np.pi, count, endpoint=False)
        normals = (1024 * np.stack([np.cos(angles), np.sin(angles)], 1)).astype(np.int32)
        args = integers(SIDE, n, 2), normals, zeros(count, BINS, dtype=np.int32)
        size = f"{n} points, {count} angles"
        yield size, "by point", (by_point, up(n, 128), 128, 0, args)
        yield size, "by pair", (by_pair, n, count, 0, args)
        yield size, "by angle", (by_angle, count, 512, 0, args)
