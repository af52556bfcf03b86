"""The descriptors of gfx1250's tensor data mover, which the host makes for a kernel."""

from collections.abc import Sequence
from typing import Any

DESCRIPTOR_BYTES = 80
GROUP_1, GROUP_2, GROUP_3 = 128, 384, 512

# The lowest bit of each field. Dimensions count from the innermost, which has no stride.
IS_VALID, ADDRESS, IS_IMAGE = 0, 64, 127
ELEMENT_SIZE, IS_PADDED, PAD_INTERVAL, PAD_AMOUNT = (GROUP_1 + bit for bit in (16, 20, 22, 25))
SIZES = [GROUP_1 + 48, GROUP_1 + 80, GROUP_2, GROUP_2 + 32, GROUP_3 + 48]
TILE_SIZES = [GROUP_1 + 112, GROUP_1 + 128, GROUP_1 + 144, GROUP_2 + 112, GROUP_3 + 80]
STRIDES = [GROUP_1 + 160, GROUP_1 + 208, GROUP_2 + 64, GROUP_3]


def wave_tile(block: Sequence[int], waves: int) -> list[int]:
    """The part of a block that each wave moves. Waves split the outermost dimensions first."""
    tile = []
    for size in block:
        sharers = min(waves, 1 << size.bit_length() - 1)
        tile.append(-(-size // sharers))
        waves //= sharers
    return tile


def tdm_descriptor(tensor: Any, layout: dict[str, Any], waves: int) -> bytes:
    """`layout` is what the compiler says of the block's place in LDS."""
    bits = layout["elem_bits"]
    fields = {IS_VALID: 1, ADDRESS: tensor.base.data_ptr(), IS_IMAGE: 1}
    fields[ELEMENT_SIZE] = (bits // 8).bit_length() - 1
    for padding in layout.get("interval_padding_pairs", []):
        interval, amount = (elements * bits // 32 for elements in padding)
        if interval and amount:
            fields |= {IS_PADDED: 1, PAD_INTERVAL: interval.bit_length() - 2, PAD_AMOUNT: amount - 1}
    fields.update(zip(SIZES, reversed(tensor.shape)))
    fields.update(zip(TILE_SIZES, reversed(wave_tile(layout["block_size"], waves))))
    fields.update(zip(STRIDES, reversed(tensor.strides[:-1])))
    return sum(int(value) << bit for bit, value in fields.items()).to_bytes(DESCRIPTOR_BYTES, "little")
