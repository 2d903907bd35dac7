"""What feeds the metrics, from each of vLLM's processes."""
