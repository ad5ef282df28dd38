"""Real data, from Debian's packages `dict-gcide` and `dataset-fashion-mnist`."""

import gzip
from pathlib import Path

import numpy as np


def dictionary() -> list[str]:
    """The paragraphs of the GNU Collaborative International Dictionary of English."""
    text = gzip.decompress(Path("/usr/share/dictd/gcide.dict.dz").read_bytes()).decode("latin-1")
    return [own for own in text.split("\n\n") if len(own.split()) > 6]


def fashion() -> np.ndarray:
    """The 60,000 images of Fashion-MNIST (Zalando Research), of 784 bytes each."""
    packed = Path("/usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz").read_bytes()
    return np.frombuffer(gzip.decompress(packed)[16:], np.uint8).reshape(-1, 784)
