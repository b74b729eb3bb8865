"""Which parts of an observation are images. Logs are read without them."""

import math

import numpy as np

_LARGEST_MATRIX = 1024  # numbers; a depth image has more


def is_image(shape: tuple[int, ...], dtype: np.dtype, is_part: bool = True) -> bool:
    """Whether values of this shape at each step are an image. A part of a Dict may be a small matrix."""
    if len(shape) < 2:
        return False
    return not is_part or len(shape) > 2 or dtype == np.uint8 or math.prod(shape) > _LARGEST_MATRIX
