apiVersion: v2
name: resdec-vllm
description: vLLM's OpenAI server with the resdec-vllm plugin
type: application
version: 0.1.0
appVersion: "0.1.0"
