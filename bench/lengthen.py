"""Makes a recording longer, with no new stack, by repeating its records at later times."""

import struct
from pathlib import Path

SAMPLE, FINISHED_ROUND, FIRST_OWN_TYPE = 9, 68, 64
IP_TID_TIME, IDS_AND_CPU = 0x7, 0x102C0
HOUR = 3600 * 10**9


def lengthen(source: Path, destination: Path, times: int, keeps_rounds: bool) -> None:
    """`source` is from `perf record` with one event and the usual fields."""
    file = source.read_bytes()
    attrs, _, start, size = struct.unpack_from("<4Q", file, 24)
    (fields,) = struct.unpack_from("<Q", file, attrs + 24)
    if fields & (IP_TID_TIME | IDS_AND_CPU) != IP_TID_TIME:
        raise ValueError(f"{source}: its times are not where they are expected")

    records, timestamps, at = bytearray(), [], start
    while at < start + size:
        kind, length = struct.unpack_from("<I2xH", file, at)
        if kind < FIRST_OWN_TYPE:
            timestamps.append((len(records) + (24 if kind == SAMPLE else length - 8)) // 8)
        if kind < FIRST_OWN_TYPE or kind == FINISHED_ROUND and keeps_rounds:
            records += file[at : at + length]
        at += length

    # The table of features after the records holds offsets in the file.
    header, features = bytearray(file[:start]), bytearray(file[start + size :])
    struct.pack_into("<Q", header, 48, times * len(records))
    for entry in range(0, 16 * int.from_bytes(file[72:104], "little").bit_count(), 16):
        (offset,) = struct.unpack_from("<Q", features, entry)
        struct.pack_into("<Q", features, entry, offset + times * len(records) - size)

    words = memoryview(records).cast("Q")
    with destination.open("wb") as out:
        out.write(header)
        for _ in range(times):
            out.write(records)
            for index in timestamps:
                words[index] += HOUR if words[index] else 0
        out.write(features)
