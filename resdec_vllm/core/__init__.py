"""The maths and its batched state. Imports neither vLLM nor pydantic."""
