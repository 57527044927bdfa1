"""Checks that perfcore gives Linux perf's answers, without which times would mean nothing."""

import collections
import re
import subprocess
import sys


def output(*command: str) -> str:
    return subprocess.run(command, capture_output=True, check=True).stdout.decode(errors="replace")


def by_function(program: str, recording: str) -> collections.Counter[tuple[str, str]]:
    flags = "--stdio -n --no-children --no-inline --no-demangle -g none --sort dso,sym".split()
    text = output(program, "report", *flags, "-i", recording)
    samples: collections.Counter[tuple[str, str]] = collections.Counter()
    for count, module, name in re.findall(r"(?m)^ +[\d.]+% +(\d+) +(\S+) +\[.\] (\S+)", text):
        # For stripped code perf shows an address, and perfcore where its function starts.
        samples[module, "" if name.startswith("0") or "+0x" in name else name] += int(count)
    return samples


def hottest(program: str, start: str, *flags: str) -> str:
    """The name of the hottest function of flat.data that starts in this way."""
    text = output(program, "report", "--stdio", "--sort", "sym", *flags, "-i", "flat.data")
    return str(re.findall(rf"(?m)\[\.\] ({start}.*?) *$", text)[0])


def by_instruction(program: str, function: str) -> dict[str, str]:
    """The first listing, which is the hottest. perfcore goes on to overloads and `.cold` parts."""
    text = output(program, "annotate", "--stdio", "-n", "-s", function, "-i", "flat.data")
    listing = text.split("Source code & Disassembly of")[1]
    return {address: count for count, address in re.findall(r"(?m)^ +([1-9]\d*) +: +([0-9a-f]+):", listing)}


def stacks(program: str) -> list[list[str]]:
    """Each sample's thread and time, and then where in its page each of its frames is.

    perf 7.2 shows runtime addresses, and perfcore offsets in files, as perf 6.1 does.
    """
    text = output(program, "script", "--no-inline", "-F", "tid,time,ip", "-i", "fp.data")
    samples = (sample.split() for sample in text.split("\n\n"))
    return [words[:2] + [address[-3:].zfill(3) for address in words[2:]] for words in samples]


def require(holds: bool, what: str) -> None:
    print(what if holds else f"NOT TRUE: {what}", flush=True)
    if not holds:
        sys.exit(1)


def check(programs: dict[str, str], functions: dict[str, str]) -> None:
    """Only PLT stubs, which perf leaves unknown, and other names of one function may differ.

    `functions` has, for each name that perfcore is given, the one that perf knows it by.
    """
    for recording in ("flat.data", "fp.data", "dwarf.data"):
        theirs = by_function("perf", recording)
        for label, program in programs.items():
            ours = by_function(program, recording)
            agreed = (ours & theirs).total() / theirs.total()
            holds = ours.total() == theirs.total() and agreed >= 0.99
            require(holds, f"{label}: {recording} has perf's {theirs.total()} samples, {agreed:.2%} with its name")
    for name, in_perf in functions.items():
        instructions = by_instruction("perf", in_perf)
        for label, program in programs.items():
            holds = bool(instructions) and by_instruction(program, name) == instructions
            require(holds, f"{label}: {len(instructions)} instructions of {name} have perf's samples")
    samples = stacks("perf")
    for label, program in programs.items():
        pairs = list(zip(stacks(program), samples, strict=True))
        agreed = sum(ours == theirs for ours, theirs in pairs) / len(pairs)
        holds = agreed >= 0.99 and all(ours[:2] == theirs[:2] for ours, theirs in pairs)
        require(holds, f"{label}: script has perf's samples in its order, {agreed:.2%} with its stack")
