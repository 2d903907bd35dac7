"""What `drop` does to text. In every example, a passage with a dog in it is doubted."""

import json
import random

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from resdec_vllm.verification.editing import Editor, Passage, Removal

seeded = settings(max_examples=200, derandomize=True, deadline=None, database=None)


def doubts(passage):
    return "dog" in passage.text.lower() or "狗" in passage.text


def edit(text, schema=None, doubt=doubts):
    editor = Editor(schema)
    passages = editor.feed(text) + editor.close()
    for passage in passages:
        editor.decide(doubt(passage))
    return editor.take(), passages, editor


@pytest.mark.parametrize(
    "expected",
    [
        ["A cat.", "A dog!", "Why?", "It is cut o"],
        ["a cat.", "a dog."],
        ["Mr. Lee has pets, e.g. Rex, 3.5 years old.", "He has 2.", "Yes."],
        ["J. K. Lee is in the U.S. Army.", "It shows an A.", "The end."],
        ["Cups, etc. are here... and there.", "Pens, etc.", "Ink."],
        ["Steps: 1. Sit down.", "Go."],
        ['It says "Stop. Go!" in red.', 'It says "Go."', "Fine."],
        ["A cat (big. Old) sits.", "**Hi. There.**", "It's 'A. B' too."],
        ['A 5" nail.', "The cats' bowl.", "2 * 3 is six.", "Yes."],
        ["A (cat.", 'It says "A cat. B" here.', "Yes."],
        ["[1] A dog.", "{sic} A cat.", '["Hi" he said] Yes.'],
        ["A line that is long enough to have been wrapped\nby someone.", "Next."],
        ['It says "STOP\nHERE" in red.', "Next."],
    ],
)
def test_sentences(expected):
    assert [passage.text for passage in edit(" ".join(expected))[1]] == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("## Pets\n- A cat. Big.\n2) Hen\n---", ["Pets", "A cat.", "Big.", "Hen"]),
        ("| a | b |\n|---|:-:|\n| c. D | e |", ["| a | b |", "| c. D | e |"]),
        ('```python\n["dog"]\n```\nHi.', ["Hi."]),
        ('{"a": "A cat. B.", "b": [1, "hen"]}', ["A cat. B.", "hen"]),
        (r'["a\n\"b\" caf\u00e9\u2014"]', ["a    b   café_____      "]),
        ('Here: {"a": ["cat", "a do', ["Here:", "cat", "a do"]),
        ('{"a": "cat",\n\nA hen.', ["cat", "A hen."]),
    ],
)
def test_passages(text, expected):
    assert [passage.text for passage in edit(text)[1]] == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("A cat. A dog. A hen.", "A cat. A hen."),
        (" A dog. A cat. A dog. ", "A cat."),
        ("A dog.\n", ""),
        ("A dog.\n\nA cat. A dog.\n\nA dog.\n\nA dog. A hen.\n", "A cat.\n\nA hen.\n"),
        ("A cat.\r\n\r\nA dog.\r\n\r\n- hen\r\n- dog\r\n", "A cat.\r\n\r\n- hen\r\n"),
        ("有猫。有狗。有鸡。", "有猫。有鸡。"),
        ("有猫。**有狗。**", "有猫。"),
        ("**A cat. A dog.** A hen.", "A hen."),
        ("> A dog. A cat.\n>\n> A dog.\n\nA hen.", "> A cat.\n\nA hen."),
        # Lists
        ("- A dog. It is big.\n- A cat. A dog.", "- A cat."),
        ("- dog\n  - tail\n\n  More.\n- cat\n  - dog\n  - paw", "- cat\n  - paw"),
        ("- **Pets:**\n  - dog\n- **Food:**\n  - egg", "- **Food:**\n  - egg"),
        ("- A mat. On it:\n  - dog\n- cat", "- A mat.\n- cat"),
        ("1. Pets:\n- dog\n2. Food:\n- egg", "1. Food:\n- egg"),
        (" 1. dog\n2. cat\n   1. dog\n   2. paw\n3. hen", "1. cat\n   1. paw\n2. hen"),
        ("8. cat\n9. dog\n10. hen\n\nAnd\n1. egg", "8. cat\n9. hen\n\nAnd\n1. egg"),
        ("1. dog\n1. cat\n1. hen", "1. cat\n1. hen"),
        ("**1. Dog:** big.\n**2. Cat:** small.", "**1. Cat:** small."),
        ("A cat.\n\nPets:\n1. dog\n2.", "A cat."),
        # Headings and lead-ins
        ("# A\n## B\nA dog.\n## C\nA cat.", "# A\n## C\nA cat."),
        ("# A\n## B\nA dog.\n# Empty", "# Empty"),
        ("### 1. A\ndog\n### 2. B\ncat", "### 1. B\ncat"),
        ("**A**\nA dog.\n\n**B:**\nA cat.", "**B:**\nA cat."),
        ("# Dog\nA cat.\n# Dog", "# Dog\nA cat."),
        ("A mat. It has:\n\n- dog\n\nThe end:", "A mat.\n\nThe end:"),
        ("Parts:\n\n### A\n- dog\n\n### B\n- cat", "Parts:\n\n### B\n- cat"),
        ("All:\nPets:\n- dog\nFood:\n- egg", "All:\nFood:\n- egg"),
        ("Dogs and more:\n- cat", "- cat"),
        ("Dog.\n\n---\n\nCat.\n\n---\n\nDog.\n\n---\n\nHen.", "Cat.\n\n---\n\nHen."),
        ("| dog |\n|---|\n| dog |\n| cat |", "| dog |\n|---|\n| cat |"),
        # JSON
        ('["dog", "cat", "dog","hen" , "dog", "dog"]', '["cat", "hen"]'),
        ('{"a": "dog", "b": [\n "dog"\n]}', '{"a": "dog", "b": []}'),
        ('[{"a": ["dog", "x"]}, {"a": ["dog"], "b": "dog"}]', '[{"a": ["x"]}]'),
        ('Here:\n```json\n["dog", 1]\n```\nA dog.', "Here:\n```json\n[1]\n```"),
        ('Sure: ["cat", "dog"]', 'Sure: ["cat"]'),
        ('["dog", "cat", "he', '["dog", "cat", "he'),
        ('[\n  "dog", // pet\n  "dog",\n]', '[\n  "dog", // pet\n  "dog",\n]'),
    ],
)
def test_what_remains(text, expected):
    assert edit(text)[0] == expected


def test_removals_and_places():
    content, _, editor = edit("9. A dog.\n10. A cat.")
    assert content == "9. A cat."
    assert editor.removals == [Removal(0, "9. A dog.\n")]
    assert editor.place(5) == (0, 5)
    assert editor.place(16) == (None, 5)


def test_a_sentence_is_released_at_once_and_a_heading_waits():
    editor = Editor()
    assert editor.feed("# Pets\nA dog. A cat.") == [Passage(2, "Pets"), Passage(7, "A dog.")]
    editor.decide(False)
    editor.decide(True)
    assert editor.take() == ""
    assert editor.feed(" ") == [Passage(14, "A cat.")]
    editor.decide(False)
    assert editor.take() == "# Pets\nA cat."


def test_an_unclosed_quote_does_not_hold_the_stream():
    assert len(Editor().feed('It says "Hi. ' + "A cat. " * 100)) == 101


def test_misuse_is_refused():
    editor = Editor()
    editor.close()
    with pytest.raises(ValueError, match="undecided"):
        editor.decide(True)
    with pytest.raises(ValueError, match="closed"):
        editor.feed("More.")


PETS = ["dog 1", "dog 2", "a" * 40 + "!"]
DOUBLING = {str(i): {"allOf": [{"$ref": f"#/$defs/{i + 1}"}] * 2} for i in range(40)} | {"40": {}}


@pytest.mark.parametrize(
    ("schema", "removed"),
    [
        ({}, 2),
        ({"minItems": 2}, 1),
        ({"$schema": "http://json-schema.org/draft-07/schema#", "minItems": 3}, 0),
        ({"items": {"$ref": "#/$defs/a"}, "$defs": {"a": {"pattern": "^[ad]"}}}, 2),
        ({"contains": {"pattern": "2$"}}, 1),
        ({"items": {"not": {"pattern": "^(a+)+$"}}}, 2),
        ({"items": {"pattern": "(?=.)"}}, 0),
        ({"items": {"patternProperties": {"^(a+)+$": {}}}}, 0),
        ({"$ref": "other.json"}, 0),
        ({"$ref": "#"}, 0),
        ({"$ref": "#/$defs/0", "$defs": DOUBLING}, 0),
        ({"minItems": "two"}, 0),
    ],
)
def test_elements_go_while_the_schema_is_known_to_hold(schema, removed):
    assert json.loads(edit(json.dumps(PETS), schema)[0]) == PETS[removed:]


def test_validations_are_bounded():
    assert 0 < len(json.loads(edit(json.dumps(["dog"] * 300), {"type": "array"})[0])) < 300


def test_a_string_that_a_schema_asked_for_stays():
    assert edit('"A dog."', {"type": "string"})[0] == '"A dog."'


FRAGMENTS = [
    *" \n\"'()[]{}:,.*#>|。狗\t",
    *["A dog. ", "A cat. ", "dog", "cat", "\n\n", "\r\n", "\n- ", "\n  - ", "\n1. ", "\n2. "],
    *["\n10. ", "\n## ", "**", "\n```", "json", "\n---\n", "e.g. ", ":\n", '["dog", "cat"]'],
]
values = st.recursive(
    st.sampled_from(["dog", "cat", 'a "dog"\n', "", "é\\", 1.5, None]),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from("abc"), inner),
    max_leaves=12,
)
documents = st.builds(json.dumps, st.lists(values, max_size=4), indent=st.sampled_from([None, 1]))
prose = st.lists(st.sampled_from(FRAGMENTS), max_size=40).map("".join)


@seeded
@given(prose | documents, st.integers(0, 99))
def test_chunks_and_timing_change_nothing(text, seed):
    chance = random.Random(seed)
    editor, passages, content, decided, offset = Editor(), [], "", 0, 0
    while offset < len(text):
        size = chance.choice([0, 1, 1, 2, 9])
        passages += editor.feed(text[offset : offset + size])
        offset += size
        while decided < len(passages) and chance.random() < 0.7:
            editor.decide(doubts(passages[decided]))
            decided += 1
        content += editor.take()
    passages += editor.close()
    for passage in passages[decided:]:
        editor.decide(doubts(passage))
    whole, expected, other = edit(text)
    assert (content + editor.take(), passages, editor.removals) == (whole, expected, other.removals)


@seeded
@given(prose | documents | st.text())
def test_without_doubts_nothing_changes(text):
    content, _, editor = edit(text, doubt=lambda _: False)
    assert (content, editor.removals) == (text, [])


@seeded
@given(prose | documents)
def test_places_point_at_the_same_characters(text):
    content, passages, editor = edit(text)
    for start, removed in editor.removals:
        assert text[start : start + len(removed)] == removed
    for start, passage in passages:
        removal, there = editor.place(start)
        home = content if removal is None else editor.removals[removal].text
        assert home[there : there + len(passage)] == text[start : start + len(passage)]
        assert editor.place(start + len(passage) - 1) == (removal, there + len(passage) - 1)


@seeded
@given(documents, st.integers(0, 2))
def test_json_stays_valid(text, least):
    json.loads(edit(text)[0])
    schema = {"minItems": min(least, len(json.loads(text)))}
    jsonschema.validate(json.loads(edit(text, schema)[0]), schema)
