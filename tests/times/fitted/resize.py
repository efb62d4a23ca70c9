"""Images: enlarge or shrink a colour picture, with bilinear interpolation."""

from numba import cuda, float32, int32
from timed_inputs import noise, up, zeros

SMALL = ((12, 20), (18, 36))


@cuda.jit(device=True)
def between(i, new, old):
    """The two old pixels on either side of new pixel i, and the weight of the second."""
    at = max((float32(i) + float32(0.5)) * float32(old) / float32(new) - float32(0.5), float32(0))
    low = min(int32(at), old - 1)
    return low, min(low + 1, old - 1), at - float32(low)


@cuda.jit(device=True)
def mix(a, b, weight):
    return a + weight * (b - a)


@cuda.jit
def textbook(image, out):
    x, y = cuda.grid(2)
    height, width, channels = image.shape
    if y >= out.shape[0] or x >= out.shape[1]:
        return
    sy = max((y + 0.5) * height / out.shape[0] - 0.5, 0.0)
    sx = max((x + 0.5) * width / out.shape[1] - 0.5, 0.0)
    y0, x0 = int(sy), int(sx)
    y1, x1 = min(y0 + 1, height - 1), min(x0 + 1, width - 1)
    v, u = sy - y0, sx - x0
    for c in range(channels):
        top = (1 - u) * image[y0, x0, c] + u * image[y0, x1, c]
        bottom = (1 - u) * image[y1, x0, c] + u * image[y1, x1, c]
        out[y, x, c] = (1 - v) * top + v * bottom


@cuda.jit
def by_pixel(image, out):
    x, y = cuda.grid(2)
    if y < out.shape[0] and x < out.shape[1]:
        y0, y1, v = between(y, out.shape[0], image.shape[0])
        x0, x1, u = between(x, out.shape[1], image.shape[1])
        for c in range(3):
            top = mix(image[y0, x0, c], image[y0, x1, c], u)
            out[y, x, c] = mix(top, mix(image[y1, x0, c], image[y1, x1, c], u), v)


@cuda.jit
def by_value(image, out):
    i = cuda.grid(1)
    if i < out.size:
        y, x, c = i // (3 * out.shape[1]), i // 3 % out.shape[1], i % 3
        y0, y1, v = between(y, out.shape[0], image.shape[0])
        x0, x1, u = between(x, out.shape[1], image.shape[1])
        top = mix(image[y0, x0, c], image[y0, x1, c], u)
        out[y, x, c] = mix(top, mix(image[y1, x0, c], image[y1, x1, c], u), v)


@cuda.jit
def by_plane(planes, out):
    x, y, c = cuda.grid(3)
    if y < out.shape[0] and x < out.shape[1]:
        y0, y1, v = between(y, out.shape[0], planes.shape[1])
        x0, x1, u = between(x, out.shape[1], planes.shape[2])
        top = mix(planes[c, y0, x0], planes[c, y0, x1], u)
        out[y, x, c] = mix(top, mix(planes[c, y1, x0], planes[c, y1, x1], u), v)


def family_resize(
    sizes=(((480, 640), (224, 224)), ((1080, 1920), (3240, 5760)), ((3000, 4000), (1800, 2400))),
):
    for old, (h, w) in sizes:
        image, out = noise(*old, 3), zeros(h, w, 3)
        planes, grid = image.transpose(2, 0, 1).copy(), (up(w, 32), up(h, 8))
        size = f"{old[0]}x{old[1]} to {h}x{w}"
        yield size, "Python floats", (textbook, (up(w, 16), up(h, 16)), (16, 16), 0, (image, out))
        yield size, "a thread a pixel", (by_pixel, grid, (32, 8), 0, (image, out))
        yield size, "a thread a value", (by_value, up(out.size, 256), 256, 0, (image, out))
        yield size, "from planes", (by_plane, (*grid, 3), (32, 8, 1), 0, (planes, out))
