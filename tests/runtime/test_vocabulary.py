"""What tokens are taken for, and which prompts a method leaves alone."""

import pytest
import transformers
from tokenizers import Tokenizer, decoders, models

from resdec_vllm.methods.grounded import Grounded
from resdec_vllm.methods.resdec import ResDec
from resdec_vllm.runtime import prompts
from resdec_vllm.runtime.vocabulary import (
    BEFORE_OPENER,
    BEFORE_WORD,
    DETERMINER,
    JSON,
    OPENER,
    PICTURE,
    STOP,
    WORD,
    read_vocabulary,
)
from tests.support.batches import Speller
from tests.support.smolvlm import MODEL


@pytest.fixture(scope="module")
def tokenizer():
    return transformers.AutoTokenizer.from_pretrained(MODEL)


@pytest.fixture(scope="module")
def flags_of(tokenizer):
    flags = read_vocabulary(tokenizer, len(tokenizer)).flags.tolist()
    return lambda text: [flags[token] for token in tokenizer.encode(text, add_special_tokens=False)]


@pytest.mark.parametrize(
    ("space", "decoder"), [("Ġ", decoders.ByteLevel()), ("▁", decoders.Metaspace())]
)
def test_words_are_found_whether_or_not_a_first_space_is_dropped(space, decoder):
    expected = {
        "~cat": WORD | BEFORE_WORD,
        "The": OPENER | BEFORE_WORD | DETERMINER,
        "~photo": WORD | BEFORE_WORD | PICTURE,
        "~B": BEFORE_WORD,
        "~is": BEFORE_WORD,
        "ing": BEFORE_WORD,
        ".": BEFORE_OPENER,
        '"}': JSON,
        **dict.fromkeys(["~not", "~reads", "<", "[THINK]", "`"], STOP),
        **dict.fromkeys(["~red", "~7", ":", "a1", "..."], 0),
    }
    vocab = {text.replace("~", space): at for at, text in enumerate(expected)}
    inner = Tokenizer(models.BPE(vocab, []))
    inner.decoder = decoder
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=inner, eos_token="<end>")
    found = read_vocabulary(tokenizer, len(vocab) + 3).flags.tolist()
    assert found == [*expected.values(), *[STOP] * 3]


def test_an_id_that_the_tokenizer_cannot_decode_is_no_word():
    class WithGap(Speller):
        def decode(self, tokens):
            return {0: " cat", 2: " dog"}[tokens[0]] * 2

    assert (read_vocabulary(WithGap(), 3).flags & WORD).tolist() == [WORD, 0, WORD]


def test_no_denial_refusal_hedge_number_colour_or_side_moves(flags_of):
    words = """not no never without isn't doesn't cannot can't unable sorry I unfortunately however
        is does maybe perhaps appears likely unclear two twelve seventeen dozen red turquoise maroon
        beige left right behind foreground background twelfth yes"""
    for word in words.split():
        for form in f" {word}", f" {word.capitalize()}", word.capitalize():
            assert not flags_of(form)[0] & (WORD | OPENER), form
    assert all(flags_of(f" {word}")[0] & WORD for word in ("dog", "a", "table", "with"))


@pytest.mark.parametrize(
    "text",
    [
        *("<think>", "◁think▷", "<|channel|>", "<end_of_utterance>", "```", "“", "größer", "没有"),
        *(" isn't", " can\N{RIGHT SINGLE QUOTATION MARK}t", " says", " JSON", " therefore"),
    ],
)
def test_what_ends_a_description(flags_of, text):
    assert STOP in flags_of(text)


@pytest.mark.parametrize(
    ("prompt", "resdec", "grounded", "grounded_in_a_grammar"),
    [
        ("Describe this image in fifty words, as alt text.", True, True, True),
        ("What is here? Assistant: <think>\n\n</think>\n\n", True, True, True),
        ("What is here? Assistant:</think>", True, True, True),
        ("What is here? Assistant: <think>\n", True, False, False),
        ("What is here? Assistant: <think>A cat.</think>", True, False, False),
        ("What is here? [THINK]", True, False, False),
        ("Count them step by step.", True, False, False),
        ("TRANSCRIBE the page.", True, False, False),
        ("What does the sign say?", True, False, False),
        ("Describe it in English and German.", True, False, False),
        ("Explain your reasoning, then answer.", True, False, False),
        ("What is printed on it?", True, False, False),
        ("Describe it, then give a Spanish version.", True, False, False),
        ('Describe it, then add {"objects": []}.', True, False, True),
        ("List the objects as JSON.", True, False, True),
        ('<tools>{"name": "zoom"}</tools> What is here?', False, False, False),
        ('{"name": "zoom", "parameters": {"type": "object"}} Hello', False, False, False),
    ],
)
def test_the_prompts_that_a_method_applies_to(
    tokenizer, prompt, resdec, grounded, grounded_in_a_grammar
):
    tokens = tokenizer.encode(prompt)
    assert prompts.applies(ResDec(), tokens, tokenizer, constrained=False) == resdec
    assert prompts.applies(Grounded(), tokens, tokenizer, constrained=False) == grounded
    assert prompts.applies(Grounded(), tokens, tokenizer, True) == grounded_in_a_grammar
