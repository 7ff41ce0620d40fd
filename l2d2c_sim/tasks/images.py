"""What a CT-graph's states look like: coarse random patterns, each turned by a random angle."""

from functools import lru_cache

import numpy as np

from l2d2c_sim.scenario.tasks import IMAGE_SIDE

_CELLS = 4
_GREY_STEP = 127
_GOAL_AREA = slice(3, 9)
_GOAL_GREY = 254


@lru_cache(maxsize=16)
def draw_images(image_seed: int, count: int) -> np.ndarray:
    """The seed's first `count` images, as read-only uint8 of shape (count, 12, 12)."""
    # RandomState is the one generator whose numbers NumPy promises never to change.
    stream = np.random.RandomState(image_seed)
    grids = np.empty((count, _CELLS, _CELLS))
    degrees = np.empty(count)
    for index in range(count):
        grids[index] = stream.randint(0, 3, (_CELLS, _CELLS))
        degrees[index] = stream.randint(0, 359)
    cell = IMAGE_SIDE // _CELLS
    turned = _turn(grids.repeat(cell, axis=1).repeat(cell, axis=2) * _GREY_STEP, degrees)
    # A flat area interpolates to 127 or to a hair below it, depending on the machine's last bits.
    images = (turned + 1e-6).astype(np.uint8)
    images.flags.writeable = False
    return np.asarray(images)


def mark_goal(images: np.ndarray) -> np.ndarray:
    """A copy of one image, or of a stack of them, with the goal's bright centre."""
    marked = images.copy()
    marked[..., _GOAL_AREA, _GOAL_AREA] = _GOAL_GREY
    return marked


def to_observation(images: np.ndarray) -> np.ndarray:
    return images.astype(np.float32) / np.float32(255)


def _turn(images: np.ndarray, degrees: np.ndarray) -> np.ndarray:
    """Bilinear rotation about the centre, anticlockwise, with zeros outside the image."""
    centre = (IMAGE_SIDE - 1) / 2
    down, across = np.indices((IMAGE_SIDE, IMAGE_SIDE)) - centre
    angle = np.radians(degrees)[:, None, None]
    border = IMAGE_SIDE // 3  # wide enough for the corners at 45 degrees
    rows = np.cos(angle) * down + np.sin(angle) * across + centre + border
    columns = np.cos(angle) * across - np.sin(angle) * down + centre + border
    padded = np.pad(images, ((0, 0), (border, border), (border, border)))
    which = np.arange(len(images))[:, None, None]
    top, left = rows.astype(np.intp), columns.astype(np.intp)

    def along(row: np.ndarray) -> np.ndarray:
        near, far = padded[which, row, left], padded[which, row, left + 1]
        return np.asarray(near + (far - near) * (columns - left))

    upper, lower = along(top), along(top + 1)
    return np.asarray(upper + (lower - upper) * (rows - top))
