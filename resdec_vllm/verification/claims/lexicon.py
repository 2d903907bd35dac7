"""The word lists, loaded once and on first use, since importing the tagger takes seconds."""

import threading
from collections.abc import Callable
from functools import cache
from importlib.resources import files
from typing import NamedTuple

_loading = threading.Lock()


class Lexicon(NamedTuple):
    tags: dict[str, str]
    """Each English word's most common Penn Treebank tag."""
    tag: Callable[[list[str]], list[list[str]]]
    """Pairs words with those tags, and guesses the tag of any other word from its ending."""
    physical: dict[str, str]
    """WordNet's physical nouns, each marked "living", "mass", "plural" or ""."""


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


def lexicon() -> Lexicon:
    # TextBlob's own lazy loading would show a second thread a half-filled table.
    with _loading:
        return _load()


@cache
def _load() -> Lexicon:
    from textblob import en

    tags = dict(en.lexicon.items())
    # Made by benchmarks/physical_nouns.py.
    lines = (files(__package__) / "physical_nouns.txt").read_text("utf-8").splitlines()
    physical = {noun: mark for noun, _, mark in (line.partition("\t") for line in lines)}
    return Lexicon(tags, lambda words: en.parser.find_tags(words, lexicon=tags), physical)
