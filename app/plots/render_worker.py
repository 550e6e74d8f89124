"""The rendering process: a line of JSON in; a length, a line break and an image out."""

import json
import re
import signal
import sys
from typing import Any

import vl_convert

MAX_BYTES = 1_000_000
SHAPE = re.compile(r'(?<=<path )(?:[^<>]*? )?(?:transform="[^"]*" )?d="[^"]*"')
SPARE_DIGITS = re.compile(r"(?<=\.\d\d)\d+")


def svg(spec: dict[str, Any]) -> bytes:
    """A hundredth of a pixel is precise enough, and takes far less room."""
    image = vl_convert.vegalite_to_svg(spec, allowed_base_urls=[])
    if "<g" not in image:  # Vega logs some errors, and goes on to draw nothing.
        raise ValueError("nothing was drawn")
    return SHAPE.sub(lambda shape: SPARE_DIGITS.sub("", shape[0]), image).encode()


def png(spec: dict[str, Any]) -> bytes:
    """Return the sharpest image that is small enough."""
    drawing = svg(spec).decode()
    for scale in (2, 1.5, 1):
        image = vl_convert.svg_to_png(drawing, scale=scale)
        if len(image) < MAX_BYTES:
            break
    return image


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for line in sys.stdin.buffer:
        format, spec = json.loads(line)
        image = svg(spec) if format == "svg" else png(spec)
        sys.stdout.buffer.write(b"%d\n%b" % (len(image), image))
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
