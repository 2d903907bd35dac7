import pytest

from resdec_vllm.evaluation.benchmarks import letters, polar, terms
from resdec_vllm.evaluation.benchmarks.mentions import Lexicon, read_word_list
from tests.support.evaluation import WORD_LIST

READINGS = {
    "yes": [
        *("Yes", "YES!", " **yes**", "Yes, a dog, not a cat.", "Answer: Yes", "There is one."),
        *("There are two dogs in the image.", "I think so, yes.", "It has four legs.\nYes."),
        *("There is a dog without a leash.", "There is a dog, not a cat."),
        "<think>I do not see it.</think>Yes, there is.",
        *("There is a dog with no collar.", "The dog is not wearing a collar."),
        *("The dog has no leash.", "A dog that isn't moving lies there.", "No doubt, a dog."),
        *("There is not only a dog but also a cat.", "There is nothing but a dog."),
        *("There is no cat, but there is a dog.", "A man with no hat walks a dog."),
        *("The dog is missing a leg.", "The dog's collar is not red.", "I see a dog with no tail."),
        *("There is a dog by a no-parking sign.", "A dog who doesn't look happy is there."),
        *("There are no animals other than a dog.", "Nothing except a dog."),
        *("Yes, there is a dog.", "There is a dog whose face is not visible.", "A dog sits there."),
        *("There is a dog whose collar is missing.", "There is a dog with nothing on."),
        *("The dog's face is not visible.", "I don't see a cat. I see a dog.", '{"dog": true}'),
        *("There is no cat here. There is a dog.", "There is a dog with no dog collar."),
        *('{"cat": false, "dog": true}', "Dog count: 10", "There is a dog. It is not a cat."),
        *("Sí, hay un perro.", "¡Sí!", "Oui.", "**Ja**", "Да, есть.", "是的\uff0c有一只狗。"),
        *("はい、います。", "نعم، يوجد", "हाँ।", "Evet."),
    ],
    "no": [
        *(
            "No",
            "NO",
            "No!",
            "no.",
            "Nope",
            "There isn't.",
            "There isn\u2019t a dog.",
            "\nNo\nWhy?",
        ),
        *("The image does not contain a dog.", "I cannot see a dog.", "The answer is: no"),
        *("No, I can't tell you more.", "None.", "The image lacks a dog.", "A dog is absent."),
        *("It is a cat rather than a dog.", "Is there a dog? No, there is not."),
        *("No dog is visible.", "No there is no dog", "No dogs.", "There is no sign of a dog."),
        *("There is no cat, dog, or bird.", "There is a cat with no dog."),
        *("There is no dog in the image.", "The image does not show a dog. It shows a cat."),
        *("There is a dog bowl, but no dog.", "There is a dog bed but the dog is not there."),
        *("You ask if there is a dog in the image. No, there isn't.", "0 dogs", "Dog count: 0"),
        *('{"dog": false}', "dog: false", '{"dog_present":0}', "There is a cat. There is no dog."),
        *("There is no dog. A dog might be outside.", "In the image, there isn't one."),
        *("The dog is not visible in this kitchen.", "A dog is nowhere to be seen."),
        *("I don't think that there is a dog.", "There is no brown dog.", "It's a cat, not a dog."),
        *("A room without a dog.", "There is neither a cat nor a dog.", "**No**, a cat."),
        *("The dog is not pictured.", "There are 0 dogs.", "The dog is not part of the image."),
        *("Non.", "Nein, kein Hund.", "Não, não há.", "Нет", "没有。", "いいえ。", "No hay perro."),
    ],
    "unclear": [
        *("", " ", ".", "Maybe", "I don't know.", "No idea.", "I cannot tell.", "Yes or no?"),
        *("There is a puppy with no collar.", "There is no collar on the dog.", "It has no tail."),
        *("I doubt there is a dog.", "A room with no other dog.", "No, wait, yes there is."),
        *("No collar is on the dog.", "It is not true that there is no dog."),
        *("There are no people, only a puppy.", "There is no cat.", "There are no animals."),
        *("There is a dog bowl.", "There are dog bowls.", "There is a toy dog.", "dog: unknown"),
        *("There is a puppy whose face is not visible.", "There is no mistaking the dog."),
        *("There is a dog. There is no dog.", "If there were a dog, I would see it."),
        *("There is not one dog but two.", "It is dark. I'm not sure there is a dog."),
        *("A puppy is there, but not clearly visible.", "The dog you mean is not visible."),
        "The dog is a statue.",
        "I'm an AI and I don't have the ability to see.",
        *("I'm sorry, I can't help with that.", "I can't see the image.", "<think>Yes"),
        *(
            "Not sure",
            "Is there a dog in the image?",
            "There is a cat.",
            "Nose",
            "Yesterday",
            "The",
        ),
    ],
}


@pytest.mark.parametrize(("expected", "texts"), READINGS.items())
def test_yes_or_no(expected, texts):
    question = "Is there a dog in the image?\nAnswer yes or no."
    found = {text: polar.yes_or_no(text, question) for text in texts}
    assert found == dict.fromkeys(texts, expected)


@pytest.mark.parametrize(
    ("question", "text", "expected"),
    [
        ("Is there a collar?", "There is a dog with no collar.", "no"),
        ("Is the dog wearing a collar?", "There is a dog with no collar.", "no"),
        ("Is the dog black?", "The dog with no collar is black.", "yes"),
        ("Is the dog black?", "The dog is not entirely black.", "no"),
        ("Is there a red car?", "There is a car, but it is not red.", "no"),
        ("Is the door open?", "It is not closed.", "unclear"),
        ("Is there a person?", "There are no people in the image.", "no"),
        ("Is there a train?", "There is a train station, but no train.", "no"),
        ("Is the light on?", "The light is on.", "yes"),
        ("Is the light on?", "The light is not on.", "no"),
        ("Is the light on?", "The light is off.", "unclear"),
        ("Is the light on?", "The light is on the desk.", "unclear"),
        ("Is the cat on the table?", "The cat is lying on the table.", "yes"),
        ("Is the cat on the table?", "The cat is not on the table.", "no"),
        ("Is the cat on the table?", "The cat is under the table.", "unclear"),
        ("Is the cat on the table?", "The cat is not on the floor.", "unclear"),
        ("Is the cat on the table?", "The cat is on the floor by the table.", "unclear"),
        ("Is the car red?", "The car is blue with red lights.", "unclear"),
        ("Is the car red?", "The car is blue, and the bus is red.", "unclear"),
        ("Is there one dog?", "There is one dog.", "yes"),
        ("Is there one dog?", "There are two dogs.", "unclear"),
        ("Is there a cat and a dog?", "There is a cat and a dog.", "yes"),
        ("Is there a cat or a dog?", "There is no cat.", "unclear"),
        ("¿Hay un perro?", "Hay un perro.", "yes"),
        ("¿Hay un perro?", "Hay un perro que no lleva collar.", "unclear"),
        ("¿Hay un perro?", "No sé.", "unclear"),
        ("¿Hay un perro?", "There is no dog.", "unclear"),
        ("Há um cão?", "No centro há um cão.", "unclear"),
        ("Is de hond zwart?", "De hond is niet zwart.", "unclear"),
        ("Y a-t-il un chien ?", "Il n'y a pas de chien.", "unclear"),
    ],
)
def test_a_negation_counts_only_for_what_it_denies(question, text, expected):
    assert polar.yes_or_no(text, question) == expected


@pytest.mark.parametrize(
    "question",
    [
        "Which?\nOptions: A: A red bus., B: a cat, asleep, C: 1.5, D: nan\nGive the letter.",
        "Which?\nChoices:\n(A) A red bus.\n(B) a cat, asleep\n(C) 1.5\n(D) nan\nGive the letter.",
    ],
)
def test_letters(question):
    expected = {
        "a": [
            "A",
            "a.",
            "(a) a bus",
            "A: A red bus.",
            "A red bus",
            "The answer is A.",
            "The answer is A because",
            "Option A is correct.",
        ],
        "b": [
            "Answer: B",
            "**B**",
            "Option B",
            "It is B.",
            r"\boxed{B}",
            "Answer: A cat, asleep",
            "B a cat",
            "A cat, asleep.",
            "So the answer is (b)",
        ],
        "c": ["1.5", "The correct option is C because", "Answer: A? No. Final answer: C"],
        "d": ["nan"],
        "unclear": ["", "A dog", "Because", "Cats", "15", "The answer is a bus"],
    }
    for letter, texts in expected.items():
        assert {t: letters.choice(t, question) for t in texts} == dict.fromkeys(texts, letter)


def test_plain_text_keeps_what_matters_in_a_number():
    assert terms.plain(" The two Dogs.") == terms.plain("2 dogs") == "2 dogs"
    assert terms.plain("1,000.0 cafe\u0301s, T-shirt") == terms.plain("1000 CAF\u00c9S t shirt")
    numbers = "1.5", "15", "150", ".15", "-15", "15%", "1/2", "1-2"
    different = *numbers, "A", "A+", "A-", "+", "\u0915\u093e", "\u0915\u0947"
    assert len(set(map(terms.plain, different))) == len(different)


def test_a_restatement_keeps_the_questions_order():
    question = "Is the dog on the left of the cat?"
    assert polar.yes_or_no("The dog is to the left of the cat.", question) == "yes"
    assert polar.yes_or_no("The cat is on the left of the dog.", question) == "unclear"


@pytest.mark.parametrize(
    ("caption", "expected"),
    [
        ("A Man and two women's dogs; a dog.", ["person", "person", "dog", "dog"]),
        ("Children, puppies, geese, mice", ["person", "dog", "bird", "mouse"]),
        ("buses, knives, wine glasses, skis", ["bus", "knife", "wine glass", "skis"]),
        ("hot dogs. It is hot. Dog!", ["hot dog", "dog"]),
        ("a baby cat, a baby, a passenger train on train tracks", ["cat", "person", "train"]),
        ("a bow tie on the dining table", ["tie", "dining table"]),
        ("the seat of a toilet, a toilet seat, a chair", ["toilet", "toilet", "chair"]),
        ("a seat", ["chair"]),
        ("skies, a catalogue, dog-like, skiing, many", []),
    ],
)
def test_mentions(tmp_path, caption, expected):
    (tmp_path / "words").write_text(WORD_LIST)
    for tidied in False, True:
        assert (
            list(Lexicon(read_word_list(tmp_path / "words"), tidied).mentions(caption)) == expected
        )
