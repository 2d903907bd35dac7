"""Validate against a client's JSON schema, for a bounded amount of work."""

import json
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

from jsonschema import Draft202012Validator, ValidationError, validators
from pydantic_core import SchemaValidator, core_schema
from referencing import Registry

# For one answer. Work is counted and not timed, so that the result is the same on a busy server.
MAX_VALIDATIONS = 128
MAX_STEPS = 100_000  # a step is one keyword, or about as long
CHARS_PER_STEP = 100
PATTERN_STEPS = 2_000  # to compile one

# jsonschema does their work outside any keyword that we could count or replace.
UNCOUNTED = {"patternProperties", "unevaluatedItems", "unevaluatedProperties", "$schema"}
REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")


class TooCostly(Exception):
    pass


def _screen(node: dict[str, Any]) -> dict[str, Any]:
    targets = [node[key] for key in REFERENCES if isinstance(node.get(key), str)]
    if UNCOUNTED & node.keys() or any(target[:2] not in ("#", "#/") for target in targets):
        raise TooCostly
    return node


class Schema:
    def __init__(self, schema: dict[str, Any]) -> None:
        self._schema = schema
        self._validations = MAX_VALIDATIONS
        self._steps = MAX_STEPS
        self._patterns: dict[str, SchemaValidator] = {}

    @property
    def spent(self) -> bool:
        return self._validations <= 0 or self._steps <= 0

    def accepts(self, text: str) -> bool:
        """Whether this JSON is known to be valid."""
        self._validations -= 1
        try:
            self._spend(len(text) // CHARS_PER_STEP)
            return bool(self._validator.is_valid(json.loads(text)))
        except Exception:  # a malformed schema can raise anything
            self._steps = 0
            return False

    @cached_property
    def _validator(self) -> Any:
        draft = validators.validator_for(self._schema, default=Draft202012Validator)
        # On meeting "$schema" again, jsonschema would go back to its own keywords.
        schema = {key: value for key, value in self._schema.items() if key != "$schema"}
        keywords = {**draft.VALIDATORS, "pattern": self._pattern}
        counted = {name: self._counted(name, check) for name, check in keywords.items()}
        extend: Callable[..., Any] = validators.extend
        # An empty registry fetches nothing.
        return extend(draft, counted)(
            json.loads(json.dumps(schema), object_hook=_screen), registry=Registry()
        )

    def _spend(self, steps: int) -> None:
        self._steps -= steps
        if self._steps <= 0:
            raise TooCostly

    def _counted(self, name: str, check: Callable[..., Any]) -> Callable[..., Any]:
        def counted(validator: Any, value: Any, instance: Any, schema: Any) -> Any:
            # A keyword may walk both, and prints them when it fails.
            size = len(repr(value)) + len(repr(instance))
            if name == "uniqueItems" and isinstance(instance, list):
                size *= len(instance)  # it compares every pair
            self._spend(1 + size // CHARS_PER_STEP)
            return check(validator, value, instance, schema)

        return counted

    def _pattern(self, _: Any, pattern: str, instance: Any, __: Any) -> Iterator[ValidationError]:
        """Match with pydantic's engine, which unlike `re` takes linear time."""
        if not isinstance(instance, str):
            return
        if pattern not in self._patterns:
            self._spend(PATTERN_STEPS)
            self._patterns[pattern] = SchemaValidator(
                core_schema.str_schema(pattern=pattern, regex_engine="rust-regex")
            )
        if not self._patterns[pattern].isinstance_python(instance):
            yield ValidationError("does not match the pattern")
