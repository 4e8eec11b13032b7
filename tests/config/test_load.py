import re
from pathlib import Path

import pytest
from pydantic import BaseModel
from support.sweeps import PROJECT, write

from kernelsweep.config.variant import Variant
from kernelsweep.contestants import ENTRIES
from kernelsweep.errors import UsageError
from kernelsweep.sweep.load import load_default_sweep, load_sweep
from kernelsweep.sweep.schema import Sweep

BASE = "name: demo\nproblems: [p]\n"
MODELS = "models: [{name: m, kernels: k}]\n"


def load(tmp_path, content, **overrides):
    return load_sweep([write(tmp_path / "sweep.yaml", content)], overrides)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BASE + MODELS + "sampels: 2", "sampels: unknown key; did you mean `samples`?"),
        (BASE + "modles: []", "modles: unknown key; did you mean `models`?"),
        (BASE + "models: [{name: m, kernel: k}]", "models[0].kernel: unknown key; did you mean `kernels`?"),
        (
            BASE + MODELS + "timing: {min_round: 4}",
            "timing.min_round: unknown key; did you mean `min_rounds`",
        ),
        (BASE + MODELS + "energy: {xyz: 4}", "energy.xyz: unknown key; the keys here are enabled, "),
        (BASE + "models: [{name: m}]", "models[0].model: missing; add `model` for an LLM, or `kernels`"),
        (
            BASE + "models: [{name: m, kernels: k, model: x}]",
            "models[0].model: this key belongs to another kind of model",
        ),
        (BASE + "models: {name: m, kernels: k}", "models: write a list"),
        (BASE + "models: [gpt]", "models[0]: write keys and values"),
        (BASE + "models: []", "models: list at least one"),
        (BASE + "models:", "models: it has no value"),
        (BASE + "models: [{name: a/b, kernels: k}]", "models[0].name: a name becomes a folder"),
        (BASE + "models: [{name: m, model: x}, {name: M, model: y}]", "models[1].name: models[0] is 'm'"),
        (BASE + "models: [{name: m, model: x, base_url: localhost}]", "models[0].base_url: write a whole"),
        (BASE + MODELS + "variants: [{name: v}, {name: v}]", "variants[1].name: variants[0] is 'v'"),
        (BASE + MODELS + "variants: [{name: v, tools: al}]", "variants[0].tools: should be 'none', "),
        (BASE + MODELS + "variants: [{name: v, tools: [x]}]", "variants[0].tools[0]: should be 'get_gpu"),
        (BASE + MODELS + "variants: [{name: v, problems: []}]", "variants[0].problems: list at least one"),
        (BASE + MODELS + "variants: [{name: v, tolerance: 0}]", "variants[0].tolerance: should be greater"),
        (
            BASE + MODELS + "variants: [{name: v, tolerance: inf}]",
            "variants[0].tolerance: should be a finite",
        ),
        (BASE + MODELS + "variants: [{name: v, tolerance: true}]", "variants[0].tolerance: write a number"),
        (BASE + MODELS + "sanitizer: {checks: []}", "sanitizer.checks: list at least one"),
        (BASE + MODELS + "rejudge: true\nrenew_stale: true", "rejudge: it calls no LLM"),
        (BASE + MODELS + "device: gpu", "device: should be 'auto', 'cuda' or 'cpu', not 'gpu'"),
        (BASE + MODELS + "samples: 0", "samples: should be greater than 0, not 0"),
        ("name: demo\n" + MODELS, "problems: list at least one"),
        (BASE + MODELS + "name: other", "line 4: name: given on line 1 too; keep one"),
        (BASE + "models: [{name: m, kernels: k", "line 3: expected ',' or '}'"),
        ("- a list", "expected keys such as `name:`"),
        (b"name: caf\xe9\n", "save the file as UTF-8"),
    ],
)
def test_a_mistake_is_one_line_with_the_key_and_the_remedy(tmp_path, text, message):
    with pytest.raises(UsageError, match=re.escape(message)) as raised:
        load(tmp_path, text)
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize("key", ["api_key", "api_key_env"])
def test_a_pasted_api_key_is_not_echoed(tmp_path, key):
    with pytest.raises(UsageError, match="api_key_env") as raised:
        load(tmp_path, BASE + f"models: [{{name: m, model: x, {key}: sk-secret}}]")
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_encodings_and_crlf(tmp_path, encoding):
    assert load(tmp_path, (BASE + MODELS).replace("\n", "\r\n").encode(encoding)).name == "demo"


@pytest.mark.parametrize("name", ["1.10", "no", "true", "007", "2026-12-25", "größe", "模型"])
def test_a_name_stays_as_written(tmp_path, name):
    assert load(tmp_path, f"name: {name}\nproblems: p\n{MODELS}").name == name


def test_scalars_read_as_meant(tmp_path):
    sweep = load(tmp_path, BASE + MODELS + "samples: 010\ntiming: {max_seconds: 1e-4}\nenergy: {enabled: no}")
    assert (sweep.samples, sweep.timing.max_seconds, sweep.energy.enabled) == (10, 1e-4, False)


def test_a_merge_key_is_no_duplicate(tmp_path):
    sweep = load(tmp_path, BASE + MODELS + "variants: [&a {name: a, max_turns: 3}, {<<: *a, name: b}]")
    assert [(variant.name, variant.max_turns) for variant in sweep.variants] == [("a", 3), ("b", 3)]


def test_overrides_merge_mappings_and_replace_lists(tmp_path):
    text = BASE + MODELS + "timing: {min_rounds: 4}"
    sweep = load(tmp_path, text, timing={"max_seconds": "2"}, problems=["q"])
    assert (sweep.timing.min_rounds, sweep.timing.max_seconds, sweep.problems) == (4, 2, ["q"])


def test_the_default_sweeps_paths_start_at_the_project_but_overrides_do_not():
    assert Path(load_default_sweep(PROJECT, {}).problems[0]).parent == PROJECT / "problems/level1"
    sweep = load_default_sweep(PROJECT, {"problems": ["here"]})
    assert sweep.problems == ["here"]
    assert Path(sweep.models[0].kernels) == PROJECT / "examples"


def test_every_key_is_documented():
    readme = (PROJECT / "config" / "README.md").read_text()
    keys = [key for schema in (Sweep, Variant, *ENTRIES) for key in schema.model_fields]
    for section, field in Sweep.model_fields.items():
        if isinstance(field.default, BaseModel):
            keys.remove(section)
            keys += [f"{section}.{key}" for key in type(field.default).model_fields]
    assert [key for key in keys if f"| `{key}` |" not in readme] == []
