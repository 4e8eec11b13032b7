"""Where a cell's records lie, from the results folder.

A record's name holds a hash of all that decides it, chained through the stages before it. So a change asks
for files that don't exist yet, and staleness needs neither time stamps nor Snakemake's metadata.
"""

import json

from pydantic import BaseModel

from kernelsweep.config.models import Endpoint
from kernelsweep.records.base import FORMAT_VERSION, digest
from kernelsweep.records.run import PER_PROBLEM, STAGES, Stage, stages_before
from kernelsweep.sweep.cell import Cell
from kernelsweep.sweep.submissions import Submission

RUN_FOLDER = "runs/{model}/{variant}/{problem_id}/{sample}"
AUDIT_FOLDER = "audits/{problem_id}"
TRANSCRIPT = "transcript.jsonl"
EPISODE = "episode.json"
KEY_LENGTH = 12


def record_pattern(stage: Stage) -> str:
    """For `str.format`, and for Snakemake."""
    return f"{AUDIT_FOLDER if stage in PER_PROBLEM else RUN_FOLDER}/{stage}-{{key}}.json"


def record_paths(cell: Cell) -> dict[Stage, str]:
    terms = cell.terms
    deciding: dict[Stage, tuple[str, ...]] = {
        "audit": (
            cell.problem.source.text,
            _dump(cell.conditions),
            _dump(terms.limits),
            terms.hardware_name,
            *cell.problem.missing_packages,  # so that installing one brings a new audit
        ),
        "generate": (_author_key(cell), *_scoring(cell)),
        "compile": (_dump(terms.build),),
        "correctness": (),
        "timing": (_dump(terms.timing),),
        "profiling": (),
        "energy": (_dump(terms.energy),),
        "counters": (_dump(terms.counters),),
        "baseline": (_dump(terms.timing), _dump(terms.baselines)),
    }
    keys: dict[Stage, str] = {}
    for stage in STAGES:
        last = keys[stages_before(stage)[-1]] if keys else str(FORMAT_VERSION)
        keys[stage] = digest(last, *deciding[stage])[:KEY_LENGTH]
    return {stage: record_pattern(stage).format(**_place(cell), key=key) for stage, key in keys.items()}


def episode_folder(cell: Cell) -> str:
    """Holds an LLM's paid work. It is outside the chain, so only what the model is asked can move it."""
    return f"{RUN_FOLDER.format(**_place(cell))}/episode-{_author_key(cell)[:KEY_LENGTH]}"


def _author_key(cell: Cell) -> str:
    author = cell.author
    if isinstance(author, Submission):
        return digest(
            author.kernel.text if author.kernel else "", author.failure.reason if author.failure else ""
        )
    unasked = {"name", "problems", "backend", "template", "score_last_passing"}
    # Without defaults, so that a release which adds a setting does not buy every episode again.
    variant = cell.variant.model_dump(exclude=unasked, exclude_defaults=True)
    if isinstance(cell.variant.tools, list):
        variant["tools"] = sorted(set(cell.variant.tools))
    asked = (
        author.asked() if isinstance(author, Endpoint) else author.hash,
        variant,
        cell.conditions.model_dump(exclude_defaults=True),
    )
    template = [cell.template.text] if cell.template else []
    return digest(cell.problem.source.text, json.dumps(asked, sort_keys=True), *template)


def _scoring(cell: Cell) -> tuple[str, ...]:
    """What changes an episode's record, but not the episode."""
    if isinstance(cell.author, Submission):
        return ()
    prices = cell.author.prices if isinstance(cell.author, Endpoint) else None
    return str(cell.variant.score_last_passing), _dump(prices) if prices else ""


def _place(cell: Cell) -> dict[str, str | int]:
    return {
        "model": cell.model,
        "variant": cell.variant.name,
        "problem_id": cell.problem.id,
        "sample": cell.sample,
    }


def _dump(settings: BaseModel) -> str:
    # Through JSON, where 120 and 120.0 are one value of a float setting.
    return settings.model_dump_json()
