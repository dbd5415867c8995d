"""The names that image_transport gives the topics of one camera."""

import posixpath

TRANSPORTS = ("zstd", "compressedDepth", "compressed", "ffmpeg", "foxglove")  # best first


def base_topic(image: str) -> str:
    """Returns the raw image's topic, given that of any transport."""
    base, transport = posixpath.split(image)
    return base if transport in TRANSPORTS and base.strip("/") else image


def sibling_info(image: str) -> str:
    return posixpath.join(posixpath.dirname(base_topic(image)), "camera_info")
