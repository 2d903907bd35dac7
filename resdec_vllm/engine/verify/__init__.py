"""`verify` in vLLM: its requests, and the probes that it puts to the engine."""
