"""Checking the things that an answer names against its picture. It knows no vLLM."""
