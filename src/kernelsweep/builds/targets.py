"""Chooses the GPU architectures that nvcc compiles for."""

import re
from collections.abc import Container, Sequence

_WITHOUT_A_GPU = "90"
_OPTION = r"(?<!\S)--?(?:arch|gpu-architecture|code|gpu-code|gencode|generate-code)"
_TARGET_FLAG = re.compile(rf"{_OPTION}[= ]+(\S+)")


def choose_architectures(
    configured: Sequence[str], visible: Sequence[str], with_own_instructions: Container[str]
) -> tuple[str, ...]:
    """The `configured` architectures, or else the `visible` GPUs', with `90` turned into `90a` and so on.

    `with_own_instructions` holds the architectures for which nvcc has such a target. Its code runs on no
    other card, so an architecture stays plain if a newer visible GPU depends on its code.
    """
    chosen = configured or sorted(set(visible)) or [_WITHOUT_A_GPU]
    newest_left_out = max(map(int, set(visible) - set(map(_card, chosen))), default=0)
    return tuple(
        dict.fromkeys(
            f"{each}a" if each in with_own_instructions and int(each) > newest_left_out else each
            for each in chosen
        )
    )


def with_targets(flags: Sequence[str], architectures: Sequence[str]) -> list[str]:
    """A kernel's nvcc flags, with the targets to build for.

    The kernel's own targets give way to `architectures` where they name the same card: `-arch=sm_90` and
    even `-arch=sm_90a` ask for plain PTX too, in which `wgmma` is an error. Targets for other cards alone
    are the author's choice, and stay.
    """
    joined: list[str] = []
    for flag in flags:  # an option and its value may be two items
        if joined and re.search(rf"{_OPTION}$", joined[-1]):
            joined[-1] += f" {flag}"
        else:
            joined.append(flag)
    own = " ".join(_TARGET_FLAG.findall(" ".join(joined)))
    # A build sees no GPU, so nvcc can't resolve `native`.
    names_every_card = not own or re.search(r"\b(native|all)\b", own)
    ours = [each for each in architectures if names_every_card or _card(each) in _cards_in(own)]

    def unless_replaced(flag: re.Match[str]) -> str:
        is_replaced = len(ours) == len(architectures) or _cards_in(flag[1]) & set(map(_card, ours))
        return "" if is_replaced else flag[0]

    kept = [_TARGET_FLAG.sub(unless_replaced, flag).strip() for flag in joined]
    return [*filter(None, kept), *(flag for each in ours for flag in target_flags(each))]


def target_flags(architecture: str) -> list[str]:
    """Asks for machine code, and for the PTX that `disassemble_kernel` shows."""
    return [f"-gencode=arch=compute_{architecture},code={kind}_{architecture}" for kind in ("sm", "compute")]


def _card(architecture: str) -> str:
    return architecture.rstrip("af")


def _cards_in(text: str) -> set[str]:
    return set(re.findall(r"(?:sm|compute)_(\d+)", text))
