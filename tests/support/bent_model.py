"""Loaded by a server through --model-class-overrides."""

from vllm.model_executor.models.gemma2 import Gemma2ForCausalLM

from tests.support.checkpoints import bend


class BentGemma(Gemma2ForCausalLM):
    def compute_logits(self, hidden_states):
        return bend(super().compute_logits(hidden_states))
