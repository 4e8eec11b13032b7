"""disassemble_kernel: each kernel's resources and instruction mix, and a window on one listing."""

import re
from collections import Counter

from kernelsweep.agent.tools.bench import Bench, Refused
from kernelsweep.agent.tools.checks import built
from kernelsweep.records.inspections import Listing
from kernelsweep.records.names import short_name
from kernelsweep.records.requests import DisassemblyRequest

_MAX_KERNELS, _MAX_OPCODES, _WINDOW_CHARACTERS = 4, 10, 1600
_MEMORY = re.compile(r"(LD|ST)[GSL]?\b")


def disassemble_kernel(bench: Bench) -> str:
    compiled = built(bench)
    # Triton, and a build inside `forward`, leave nothing to read until the first call.
    late = bool(compiled.deferred) or not compiled.builds or bench.task.conditions.backend == "triton"
    record = bench.run(DisassemblyRequest(task=bench.task, after_a_call=late))
    if record.listings is None:
        raise Refused(f"this says nothing of your kernel: {record.not_measured['listings']}")
    wanted = bench.arguments.get("kernel_name", "")
    listings = sorted(
        (each for each in record.listings if wanted in each.name), key=lambda each: -len(each.sass)
    )
    if not listings:
        names = ", ".join(short_name(each.name) for each in record.listings)
        raise Refused(
            f"no kernel has that name; there are {names}" if names else "the file builds no GPU kernel"
        )
    lines = [_summary(each) for each in listings[:_MAX_KERNELS]]
    if len(listings) > _MAX_KERNELS:
        lines.append(f"{len(listings) - _MAX_KERNELS} smaller ones; choose with kernel_name")
    return "\n".join(
        [*lines, window(listings[0], bench.arguments.get("view", "sass"), bench.arguments.get("start"))]
    )


def window(listing: Listing, view: str, start: int | None) -> str:
    lines = listing.ptx if view == "ptx" else [f"{address:x} {text}" for address, text in listing.sass]
    if not lines:
        return "This build holds no PTX, since its own flags name the architectures."
    loop = _innermost_loop(listing) if view == "sass" and start is None else None
    first = end = min(max(loop[0] if loop else (start or 1) - 1, 0), len(lines) - 1)
    while end < len(lines) and (end == first or sum(map(len, lines[first : end + 1])) <= _WINDOW_CHARACTERS):
        end += 1
    where = f", from its longest inner loop (lines {loop[0] + 1} to {loop[1] + 1})" if loop else ""
    more = f" Pass start={end + 1} for more." if end < len(lines) else ""
    heading = (
        f"{view.upper()} of {short_name(listing.name)}{where}, lines {first + 1} to {end} of {len(lines)}."
    )
    return "\n".join([heading + more, *lines[first:end]])


def _summary(listing: Listing) -> str:
    opcodes = [re.sub(r"^@\S+ ", "", text).split()[0] for _, text in listing.sass]
    # The width of a memory access matters, and other modifiers seldom do.
    mix = Counter(
        name.split(".")[0] + "".join(re.findall(r"\.(?:64|128)\b", name) if _MEMORY.match(name) else ())
        for name in opcodes
    )
    shown = dict(mix.most_common(_MAX_OPCODES)) | {name: mix[name] for name in mix if _MEMORY.match(name)}
    spills = "" if listing.spill_bytes is None else f"{listing.spill_bytes} B spilled, "
    return (
        f"{short_name(listing.name)}: {listing.registers} registers, {spills}{listing.stack_bytes} B stack, "
        f"{listing.shared_memory_bytes} B static shared; {len(opcodes)} instructions: "
        + ", ".join(f"{name} {count}" for name, count in shown.items())
    )


def _innermost_loop(listing: Listing) -> tuple[int, int] | None:
    """The first and last index of the longest loop that holds no other."""
    index_of = {address: index for index, (address, _) in enumerate(listing.sass)}
    loops = [
        (first, last)
        for last, (_, text) in enumerate(listing.sass)
        if (branch := re.search(r"\bBRA\b.* 0x([0-9a-f]+)$", text))
        and (first := index_of.get(int(branch[1], 16), last)) < last
    ]
    inner = [a for a in loops if not any(a != b and a[0] <= b[0] and b[1] <= a[1] for b in loops)]
    return max(inner, key=lambda loop: loop[1] - loop[0], default=None)
