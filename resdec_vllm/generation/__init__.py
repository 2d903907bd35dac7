"""The methods inside `generate` of transformers. It needs no vLLM."""
