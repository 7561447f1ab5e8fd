"""Reading the kernel's small text files, cheaply."""

import os


def read(path: str) -> bytes:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        text = os.read(descriptor, 8192)
        while len(text) >= 3072 and (more := os.read(descriptor, 8192)):  # Long ones come a page at a time.
            text += more
        return text
    finally:
        os.close(descriptor)


def field(text: bytes, name: bytes) -> int | None:
    """The number after `name` at the start of a line. `name` ends with its separator."""
    start = 0 if text.startswith(name) else text.find(b"\n" + name) + 1 or None
    return None if start is None else int(text[start + len(name) : start + len(name) + 40].split(None, 1)[0])


def kib(text: bytes, name: bytes) -> int | None:
    value = field(text, name)
    return None if value is None else value * 1024
