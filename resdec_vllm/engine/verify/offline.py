"""Reading probes from vLLM's offline `LLM`."""

from typing import Any

from resdec_vllm.engine.verify.prompts import (
    Prompts,
    chat_params,
    rendered,
    sampling_params,
    why_no_probes,
)
from resdec_vllm.verification.probes import Outcome, Probe


class OfflineReader:
    def __init__(self, llm: Any, chats: list[list[Any]], adapter: Any) -> None:
        if why := why_no_probes(llm.llm_engine.vllm_config):
            raise ValueError(f"verify is not available with this LLM: {why}")
        self._llm, self._adapter = llm, adapter
        self.name = adapter.lora_name if adapter else llm.model_config.model
        renderer, template = llm.renderer, llm.chat_template
        params = chat_params(renderer, template)
        self._prompts = [Prompts(renderer, rendered(renderer, c, params), template) for c in chats]
        self.has_picture = [prompts.has_picture for prompts in self._prompts]

    def read(self, probes: list[list[Probe]]) -> list[list[Outcome]]:
        outcomes: list[list[Outcome]] = [["context_full"] * len(each) for each in probes]
        places, inputs = [], []
        for chat, (prompts, asked) in enumerate(zip(self._prompts, probes, strict=True)):
            # `generate` refuses a whole batch for one prompt that is too long once it is expanded.
            added = self._added_tokens(prompts.of(Probe("answer", ""))[0]) if asked else 0
            for at, probe in enumerate(asked):
                prompt, ending = prompts.of(probe)
                tokens = [*prompt["prompt_token_ids"], *ending]
                if len(tokens) + added < self._llm.model_config.max_model_len:
                    places.append((chat, at))
                    inputs.append(prompt | {"prompt_token_ids": tokens})
        if inputs:
            outputs = self._llm.generate(
                inputs, sampling_params(), lora_request=self._adapter, use_tqdm=False
            )
            for (chat, at), output in zip(places, outputs, strict=True):
                outcomes[chat][at] = self._prompts[chat].reading(output)
        return outcomes

    def _added_tokens(self, prompt: dict[str, Any]) -> int:
        processed = self._llm.renderer.process_for_engine(prompt, 0.0, skip_mm_cache=True)
        return len(processed["prompt_token_ids"]) - len(prompt["prompt_token_ids"])
