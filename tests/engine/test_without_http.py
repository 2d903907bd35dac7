"""Offline ways in, where nothing may drop or skip a request's choice either."""

import json
import sys

from tests.support import tiny
from tests.support.oracle import greedy_tokens
from tests.support.server import BIN, output_of
from tests.support.smolvlm import CHAT, MODEL

OFFLINE = """
import json, sys
from vllm import LLM, SamplingParams
from vllm.exceptions import VLLMValidationError

llm = LLM(
    sys.argv[1], skip_tokenizer_init=True, dtype="float32", enforce_eager=True,
    kv_cache_memory_bytes=10_000_000, max_num_seqs=2,
)
prompt = {"prompt_token_ids": [5, 6, 7, 8]}

def outcome(**extra_args):
    try:
        params = SamplingParams(temperature=0, max_tokens=12, extra_args=extra_args)
        return llm.generate(prompt, params, use_tqdm=False)[0].outputs[0].token_ids
    except VLLMValidationError as error:
        return str(error)

results = {"bad": outcome(decoding={"window": 99}), "guided": outcome(decoding="resdec")}
config = llm.llm_engine.input_processor.vllm_config
for part, mode in [
    (config.cache_config, "kv_sharing_fast_prefill"),
    (config.parallel_config, "enable_batch_sharded_sampling"),
]:
    setattr(part, mode, True)
    results[mode] = outcome(decoding="resdec")
    setattr(part, mode, False)
from vllm.config import LoRAConfig
config.lora_config = LoRAConfig(target_modules=["lm_head"])
results["lora"] = outcome(decoding="resdec")
open("results.json", "w").write(json.dumps(results))
"""


def test_llm_generate(checkpoint, tmp_path):
    folder, model = checkpoint
    output_of(tmp_path, sys.executable, "-c", OFFLINE, folder, RESDEC_CPU="1")
    results = json.loads((tmp_path / "results.json").read_text())

    answer = results["guided"]
    logits = tiny.logits_of(model, [5, 6, 7, 8], answer)
    assert answer == greedy_tokens(logits, 12, "resdec") != greedy_tokens(logits, 12, None)
    assert "decoding.window must be an integer from 1 to 16" in results["bad"]
    assert "--kv-sharing-fast-prefill" in results["kv_sharing_fast_prefill"]
    assert "--enable-batch-sharded-sampling" in results["enable_batch_sharded_sampling"]
    assert "LoRA on lm_head" in results["lora"]


def test_run_batch(tmp_path):
    chat = {"messages": [{"role": "user", "content": "Tell me about the sea."}], "model": MODEL}
    chat |= {"temperature": 0, "max_tokens": 6}
    choices = {
        "plain": {},
        "field": {"decoding": {"alpha": 1, "beta": 0.001}},
        "flat": {"vllm_xargs": {"decoding": "resdec", "resdec_alpha": 1, "resdec_beta": 0.001}},
        "bad": {"decoding": "vcd"},
    }
    lines = [
        json.dumps({"custom_id": name, "method": "POST", "url": CHAT, "body": chat | fields})
        for name, fields in choices.items()
    ]
    (tmp_path / "in.jsonl").write_text("\n".join(lines))
    flags = "--dtype float32 --enforce-eager --max-num-seqs 4 --kv-cache-memory-bytes 500000000"
    arguments = f"run-batch --model {MODEL} -i in.jsonl -o out.jsonl {flags}".split()
    output_of(tmp_path, BIN / "vllm", *arguments, RESDEC_CPU="1")

    results = map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())
    responses = {result["custom_id"]: result["response"] for result in results}
    assert responses.pop("bad")["status_code"] == 400
    text = {name: r["body"]["choices"][0]["message"]["content"] for name, r in responses.items()}
    assert text["field"] == text["flat"] != text["plain"]
