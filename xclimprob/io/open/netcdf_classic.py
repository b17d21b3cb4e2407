"""Where the values lie in a classic NetCDF file, from its header."""

import math
from pathlib import Path

# By the number of each type, as in the NetCDF file format specification.
_ITEM_BYTES = dict(enumerate((1, 1, 2, 4, 4, 8, 1, 2, 4, 8, 8), 1))


def classic_layout(path: str) -> dict[str, tuple[range, int]]:
    """For each variable, where its unbroken stretches of bytes begin, and their length.

    The NetCDF library must have accepted the header.
    """
    with Path(path).open("rb") as file:
        version = file.read(4)[3]
        width = 8 if version == 5 else 4

        def number(size: int = width) -> int:
            if len(raw := file.read(size)) < size:
                raise EOFError("it ends within its header")
            return int.from_bytes(raw)

        def name() -> str:
            length = number()
            return file.read(_padded(length))[:length].decode()

        def entries() -> range:
            number(4)  # What the list is of.
            return range(number())

        def skip_attributes() -> None:
            for _ in entries():
                name()
                file.seek(_padded(_ITEM_BYTES[number(4)] * number()), 1)

        records, found = number(), {}
        sizes = [(name(), number())[1] for _ in entries()]
        skip_attributes()
        for _ in entries():
            own, shape = name(), [sizes[number()] for _ in range(number())]
            skip_attributes()
            length = _ITEM_BYTES[number(4)] * math.prod(filter(None, shape))
            number()  # The length again, but wrong beyond 4 GB.
            found[own] = number(4 if version == 1 else 8), length, 0 in shape
    # Variables along the unlimited axis take turns, and are padded if there are several.
    turns = [length for _, length, unlimited in found.values() if unlimited]
    step = max(sum(map(_padded, turns) if len(turns) > 1 else turns), 1)
    return {
        own: (range(begin, begin + step * (records if unlimited else 1), step), length)
        for own, (begin, length, unlimited) in found.items()
    }


def needed_length(path: str) -> int:
    """The NetCDF library reads zeros past the end of a shorter file, without complaint."""
    layout = classic_layout(path).values()
    return max((begins[-1] + length for begins, length in layout if begins), default=0)


def _padded(length: int) -> int:
    return -(-length // 4) * 4
