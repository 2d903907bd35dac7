"""What counts as a claim, how it is asked about, and which passages can be read."""

import re

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from resdec_vllm.verification.claims import Claim, find_claims, is_readable, question_about

THINGS = {
    "A dog lies on a wooden bench in the background.": "dog, bench",
    "The dog is white.": "dog",
    "The dog is not white.": "dog",
    "There is possibly a dog, and the dog is asleep.": "dog, dog",
    "- **Coffee Cup:** a cup of coffee": "coffee cup, cup, coffee",
    "### Sandwich": "sandwich",
    "| dog | on the sofa |": "dog, sofa",
    "dog, cat": "dog, cat",
    "dining_table": "dining table",
    "🙂 The man\u2019s hat hangs in a café.": "man, hat, café",
    "A hot dog is next to a teddy bear and a stop sign.": "hot dog, teddy bear, stop sign",
    "She wears a tank top and holds a smartphone.": "tank top, smartphone",
    "The shower area is clean.": "shower",
    "It is what looks like a dog.": "dog",
    "There are fruits like apples.": "fruits, apples",
    'Caption: "A dog on a beach."': "dog, beach",
    'A 12" pizza and a 6" sandwich.': "pizza, sandwich",
}
MISTAGGED = {
    "A bear stands near a sink.": "bear, sink",
    "There is a toilet, sink, and mirror.": "toilet, sink, mirror",
    "A remote and an orange are on the kitchen sink.": "remote, orange, kitchen sink",
    "An orange and white cat in a remote village.": "cat",
    "A light brown dog under a light.": "dog, light",
    "apple, orange, banana": "apple, orange, banana",
    "The man skis down the hill on his skis.": "man, hill, skis",
    "A woman rides a horse.": "woman, horse",
    "A man and a woman stand by a trash can.": "man, woman, trash can",
    "A dog can swim.": "dog",
    "Two dogs rest under green leaves.": "dogs, leaves",
    "The batter is ready to swing.": "batter",
    "A cat drinking milk.": "cat, milk",
    "remote": "remote",
    "- Sink": "sink",
    "bear": "bear",
}
DENIED = {
    "There is no dog.": "",
    "There's no dog in the image.": "",
    "I don't see a dog or a cat.": "",
    "I cannot see the dog.": "",
    "The image does not contain a dog, a cat, or any birds.": "",
    "There does not appear to be a dog.": "",
    "There are no visible people or animals.": "",
    "No dogs, cats, or birds are visible.": "",
    "There is neither a dog nor a cat.": "",
    "There is no sign of a dog.": "",
    "The dog is not visible.": "",
    "The dog isn't present.": "",
    "The dog and the cat cannot be seen.": "",
    "- **Dog:** not visible": "",
    "Dogs: none": "",
    "A dog runs without a leash.": "dog",
    "Without a leash, the dog runs.": "dog",
    "There is no dog, but a cat sits there.": "cat",
    "There is no dog, just a cat.": "cat",
    "No, there is a cat.": "cat",
    "No, a cat.": "cat",
    "It is a cat, not a dog.": "cat",
    "There is no dog on the couch.": "couch",
    "He has no hat and a red shirt.": "shirt",
    "The man is not wearing a helmet.": "man",
    "The man is not riding the horse.": "man, horse",
    "The man's face is not visible.": "man",
    "A man holds a bat and his face is not visible.": "man, bat",
    "There is not only a dog but also a cat.": "dog, cat",
}
NOT_CLAIMED = {
    "The cake is shaped like a banana.": "cake",
    "A toy resembling a giraffe sits on the bed.": "toy, bed",
    "The dog is as big as a horse.": "dog",
    "The tail is typical of zebras.": "tail",
    "Is there a dog?": "",
    'The sign reads "Bus Stop".': "sign",
    "The shirt says 'hot dog' and “pizza”.": "shirt",
    "Run `cat table` or see https://example.com/dog and [this](cat.png).": "",
    "The cat is looking at the camera in natural light.": "cat",
    "A man holds a camera.": "man, camera",
    "The left side of the image shows the foreground.": "",
    "<image>dog<|im_end|> {{ cat }}": "dog, cat",
    "": "",
}


@pytest.mark.parametrize(("passage", "things"), (THINGS | MISTAGGED | DENIED | NOT_CLAIMED).items())
def test_claims(passage: str, things: str) -> None:
    assert ", ".join(claim.thing for claim in find_claims(passage)) == things


def test_offsets_count_code_points() -> None:
    assert find_claims("🙂 İ **Dogs** and a cat") == [
        Claim(6, 10, "dogs", plural=True),
        Claim(19, 22, "cat", plural=False),
    ]


@pytest.mark.parametrize(
    "question",
    [
        "Is there a dog",
        "Is there a bus",
        "Is there a cactus",
        "Is there a sheep",
        "Is there a wine glass",
        "Is there a uniform",
        "Is there an umbrella",
        "Is there an apple",
        "Is there an hourglass",
        "Is there grass",
        "Is there cheese",
        "Is there toilet paper",
        "Are there dogs",
        "Are there buses",
        "Are there people",
        "Are there women",
        "Are there knives",
        "Are there scissors",
    ],
)
def test_questions_are_grammatical(question: str) -> None:
    (claim,) = find_claims(f"I see {question.split(maxsplit=2)[2]}.")
    assert question_about(claim) == question


@pytest.mark.parametrize(
    "passage",
    [
        "",
        "1. --- 42 🙂",
        "- Sandwich",
        "dog, cat",
        "Yes.",
        "No",
        "- Nike",
        "smartphone",
        "Los Angeles skyline",
        "A café with crème brûlée on the table.",
        'The sign reads "東京駅へようこそ".',
        "A bowl of pico de gallo.",
        "`une très longue variable`",
    ],
)
def test_english_is_readable(passage: str) -> None:
    assert is_readable(passage)


@pytest.mark.parametrize(
    "passage",
    [
        "图片中有一只狗。",
        "犬",
        "这张图片展示了一只在草地上奔跑的棕色小狗它的旁边还有一个红色的飞盘和一棵大树",
        "Лежит кошка.",
        "في الصورة كلب",
        "तस्वीर में एक कुत्ता है",
        "Un chat noir.",
        "Il y a un sandwich sur la table.",
        "Ein Hund",
        "Der Mann hat einen Ball in der Hand.",
        "Un perro en el sofá.",
        "Um cachorro na grama.",
        "C'è una pizza sul tavolo.",
        "Er is een hond in het park.",
        "Na zdjęciu jest pies.",
        "Kuvassa on koira.",
        "Có một con chó.",
        "perro, gato",
        "- Kühlschrank",
        "- Katze",
        '"Un chien est sur la plage."',
    ],
)
def test_other_languages_are_not(passage: str) -> None:
    assert not is_readable(passage)


PIECES = [
    *("dog", "Hot", "orange", "sink", "can", "skis", "İ", "café", "x²", "t-shirt", "'s", "n't"),
    *("no", "not", "a", "the", "is", "like", "or", "and", "visible", "<|im_end|>", "{{"),
    *" _,.:?|\"'`*\n",
]


@seed(17)
@settings(max_examples=150, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3)), st.sampled_from([" ", ""]))
def test_any_text_gives_ordered_claims_in_plain_words(pieces: list[str], gap: str) -> None:
    passage = gap.join(pieces)
    is_readable(passage)
    end = 0
    for claim in find_claims(passage):
        assert end <= claim.start < claim.end <= len(passage)
        end = claim.end
        written = passage[claim.start : end].lower().replace("_", " ").replace("\u2019", "'")
        assert claim.thing == written
        assert re.sub("[ '-]", "", claim.thing).isalpha()
        assert len(claim.thing) <= 60
        assert question_about(claim).endswith(claim.thing)
