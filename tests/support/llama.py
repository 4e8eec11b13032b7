"""A real llama-server, with a tiny real model: HuggingFaceTB/SmolLM2-135M-Instruct. Its kernels are junk."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import pytest

_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_TEMPLATE = Path(__file__).with_name("tool_calls.jinja")
"""The model's own template drops tools."""


@contextlib.contextmanager
def llama_server(cache: Path, log: Path, context: int):
    """Yields its base URL."""
    program = shutil.which("llama-server") or shutil.which("llama-server", path=f"{sys.prefix}/llama/bin")
    if program is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            "llama-server is not installed; .ci/run shows how"
        )
    if not (model := cache / "smollm2.gguf").exists():
        _convert(model.with_suffix(".partial")).rename(model)
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    command = [
        program,
        "-m",
        model,
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "-c",
        str(context),
        "-np",
        "1",
    ]
    command += ["-t", "1", "--jinja", "--chat-template-file", _TEMPLATE]
    with log.open("w") as file, subprocess.Popen(command, stdout=file, stderr=file) as server:
        try:
            while not _is_up(f"http://127.0.0.1:{port}/health"):
                assert server.poll() is None, log.read_text()[-2000:]
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def _is_up(url):
    with (
        contextlib.suppress(OSError),
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=5),
    ):
        return True
    return False


def _convert(target: Path) -> Path:
    import gguf
    from huggingface_hub import snapshot_download
    from safetensors.torch import load_file

    folder = Path(snapshot_download(_MODEL, allow_patterns=["*.json", "model.safetensors"]))
    config, tokenizer = (
        json.loads((folder / f"{name}.json").read_text()) for name in ("config", "tokenizer")
    )
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    vocabulary = sorted(tokenizer["model"]["vocab"], key=tokenizer["model"]["vocab"].get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    writer = gguf.GGUFWriter(target, "llama")
    for name, value in {
        "block_count": config["num_hidden_layers"],
        "context_length": config["max_position_embeddings"],
        "embedding_length": config["hidden_size"],
        "feed_forward_length": config["intermediate_size"],
        "head_count": heads["q_proj"],
        "head_count_kv": heads["k_proj"],
        "rope_freq_base": config["rope_theta"],
        "rope_dimension_count": config["hidden_size"] // heads["q_proj"],
        "layer_norm_rms_eps": config["rms_norm_eps"],
        "tokenizer_model": "gpt2",
        "tokenizer_pre": "smollm",
        "token_list": vocabulary,
        "token_types": [
            gguf.TokenType.CONTROL if each in special else gguf.TokenType.NORMAL for each in vocabulary
        ],
        "token_merges": [
            each if isinstance(each, str) else " ".join(each) for each in tokenizer["model"]["merges"]
        ],
        "bos_token_id": config["bos_token_id"],
        "eos_token_id": config["eos_token_id"],
        "add_bos_token": False,
    }.items():
        getattr(writer, f"add_{name}")(value)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, weights in load_file(folder / "model.safetensors").items():
        if count := heads.get(name.split(".")[-2]):  # llama.cpp interleaves the halves of a rotary head
            weights = weights.unflatten(0, (count, 2, -1)).transpose(1, 2).flatten(0, 2)
        stored = weights.half() if weights.dim() == 2 else weights.float()
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)), stored.numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return target
