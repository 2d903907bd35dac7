"""What a server needs that is not vLLM's: the request field, settings, guard and metrics."""
