"""Where an image's instructions go, from QEMU's log of the blocks that it runs."""

from __future__ import annotations

import re
from collections import Counter
from pathlib import Path

from tools.builds import run

LOG_OPTIONS = "-d", "in_asm,exec,nochain", "-D"
_INSTRUCTION = re.compile(r"0x([0-9a-f]{8}): ")


def executed(image: Path, log: Path, skip: int) -> Counter[int]:
    """How often each address ran between two readings of port_clock, but for the first spans."""
    blocks: dict[str, list[int]] = {}
    runs: Counter[str] = Counter()
    translated: list[int] = []
    readings, in_clock = 0, False
    with log.open() as lines:
        for line in lines:
            if line.startswith("Trace"):
                words = line.split()
                if translated:
                    blocks[words[2]], translated = translated, []
                readings += words[-1] == "port_clock" and not in_clock
                in_clock = words[-1] == "port_clock"
                if readings % 2 and readings > 2 * skip:
                    runs[words[2]] += 1
            elif found := _INSTRUCTION.match(line):
                translated.append(int(found[1], 16))
    # QEMU's disassembler splits Helium instructions in two, so objdump says where each starts.
    listing = run("arm-none-eabi-objdump", "-d", image)
    starts = {int(address, 16) for address in re.findall(r"(?m)^ *([0-9a-f]+):\t", listing)}
    counts: Counter[int] = Counter()
    for block, times in runs.items():
        for address in starts.intersection(range(blocks[block][0], blocks[block][-1] + 1)):
            counts[address] += times
    return counts


def table(image: Path, counts: Counter[int], per: float, rows: int = 30) -> str:
    """The costliest functions, as written and not as inlined, then the costliest lines."""
    addresses = "\n".join(map(hex, counts))
    names = run("arm-none-eabi-addr2line", "-f", "-s", "-e", image, input=addresses).splitlines()
    functions: Counter[str] = Counter()
    places: Counter[str] = Counter()
    symbols: Counter[str] = Counter()
    chains = run("arm-none-eabi-addr2line", "-afis", "-e", image, input=addresses)
    outermost = [chain.splitlines()[-2] for chain in re.split(r"(?m)^0x", chains)[1:]]
    for count, function, place, symbol in zip(
        counts.values(), names[::2], names[1::2], outermost, strict=True
    ):
        functions[function] += count
        places[f"{place.split()[0]} in {symbol}"] += count
        symbols[symbol] += count
    text = []
    for title, group in [("symbol", symbols), ("inlined function", functions), ("line", places)]:
        text.append(f"\n{'instructions':>12} {'share':>6}  {title}")
        text += [
            f"{count / per:12,.0f} {count / counts.total():6.1%}  {name}"
            for name, count in group.most_common(rows)
        ]
    return "\n".join(text)
