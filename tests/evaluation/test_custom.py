"""A user's own truths: an answer is wrong only if it plainly says something else."""

from decimal import Decimal

import pytest
from num2words import num2words

from resdec_vllm.evaluation.benchmarks.custom import Custom
from resdec_vllm.evaluation.benchmarks.terms import plain
from resdec_vllm.evaluation.items import Item
from tests.support.evaluation import as_json, resdec

DOG, MANY, SIZE = "Is there a dog?", "How many cups are there?", "What size is the shirt?"
MUCH, WHAT, PERRO = "How much is it?", "What is it?", "¿Hay un perro?"
OPTIONS = "Which?\nA) small\nB) L\nF) cat"
# The question and the truth. Then the answers that are right, wrong and unclear, between bars.
CASES = [
    (DOG, "Y", "Yes.|y|There is a dog with no collar.", "No.|N", "Maybe"),
    (DOG, "N", "No.|N.|There is no dog.", "Yes.|Y", ""),
    ("True or false: it rains.", "F", "False|No", "True", ""),
    ("What letter is on the cap?", "N", "N|The letter N.", "M", "No letter is visible."),
    (PERRO, "sí", "Sí.|Si, hay uno.|Yes|Sí, un perro que no ladra.", "No.", "Tal vez"),
    (PERRO, "no", "No.|No hay perro.", "Sí.|Sí, y no lleva collar.", "Veo uno que no ladra."),
    ("Ist das ein Hund?", "Nein", "Nein, eine Katze.|No", "Ja.", "Vielleicht"),
    ("有狗吗\uff1f", "是", "是的。|有", "不是|没有。", "也许"),
    ("Есть собака?", "ДА", "Да, есть.", "Нет.", ""),
    ("A oes ci?", "oes", "Oes.", "", "Yes|Nac oes."),
    ("What kind of card is it?", "SIM", "sim|It is a SIM card.", "SD|Yes", ""),
    (SIZE, "L", "Size L|l|The T-shirt is a size L.|It's 'L'.", "Size M|S", "Large|M or L|Not L"),
    (SIZE, "S", "U.S. size S|I think it's S", "It's an M.", ""),
    ("What grade is it?", "A", "Grade A|A.", "A grade of B", "A+|A good one"),
    (OPTIONS, "F", "F|(F)|cat", "A|small", "No"),
    (OPTIONS, "small", "A|Small.", "B|cat", ""),
    (MANY, "twelve", "12|Twelve.|There are 12 cups.|a dozen|12.0|doce|十二", "13|two", "12 or 13"),
    (MANY, "12", "١٢|zwölf|有12个", "There are 120 cups.|-12", "Not 12|more than 12|Several"),
    (MANY, "21", "twenty-one|Twenty one cups|vingt et un", "twenty|12", "one twenty"),
    (MANY, "0", "None.|There are no cups.|zero", "one", "No idea."),
    ("¿Cuántas tazas hay?", "doce", "12|Doce.|Hay 12 tazas.|Hay doce tazas.", "", "13"),
    ("Wie viele?", "zwölf", "Es sind 12 Tassen.", "", "Es sind 13 Tassen."),
    (MANY, "2", "Two cups with no handles.", "Three cups with no handles.", "Two cups, one jug."),
    (MUCH, "5 nm", "5 nm", "6 nm", "5000 pm"),
    (WHAT, "fire", "Fire!", "water", "4"),
    (MUCH, "2,5", "2.5|2,50|two point five|two and a half|2½|2 1/2", "25|2", ""),
    (MUCH, "1.234,5", "1234.5|1,234.50|1 234,5|1'234.5", "1.2345|12345", ""),
    (MUCH, "1,500", "1500|fifteen hundred|1\u202f500", "15|150", "1.5|1.500"),
    (MUCH, "1.500", "1.5", "15", "1500|1,500"),
    (MUCH, "0,125", "0.125|.125|1/8", "125", ""),
    (MUCH, "1,00,000", "100000|one hundred thousand|0.1 million", "1000", ""),
    (MUCH, "-5", "\u22125|\u20135|minus five", "5", ""),
    (MUCH, "5 kg", "5kg|It weighs five kilograms.", "6 kg|5 lb|6", "5000 g|5"),
    ("How many kilos is it?", "5 kg", "5", "4", ""),
    (MUCH, "$5", "5 dollars|$5.00|5 USD", "5 €|$50", ""),
    (MUCH, "50%", "50 %|fifty percent|50 per cent", "5%", "0.5"),
    (MUCH, "20 °C", "20°C|20 degrees Celsius", "20°F", "20 degrees"),
    ("How many were sold in 2020?", "5", "In 2020, 5 were sold.", "In 2020 it was 6.", ""),
    ("What time is it?", "3:00", "It is 3:00.", "4:00", "03:00|3 pm|three o'clock"),
    ("Which floor is it?", "2nd", "2ND", "3rd", "second|2"),
    (WHAT, "007", "007", "", "7"),
    (WHAT, "the Cat", "cat|It is a cat", "dog|car|carrot", "cats|not a cat|cat or dog|猫"),
    (WHAT, "Vitamin A", "vitamin a", "Vitamin C", ""),
    (WHAT, "café", "CAFE\u0301", "bar", "cafe"),
    (WHAT, "Barack Obama", "barack obama", "Joe Biden", "Obama"),
    ("What colour is the car?", "grey", "The car is grey.", "The car is red.", "gray|dark grey"),
    ("Is it a dog or a hot dog?", "dog", "A dog.", "", "A hot dog."),
    (WHAT, "dog", "A dog.", "cat|It is a big cat.", ""),
    (MANY, "4", "4", "3|3 cups|40", "two pairs"),
    (SIZE, "large", "Large", "S|small", "L"),
    (SIZE, "small", "small", "Size M", "Size S"),
    (SIZE, "XL", "xl", "L|extra small", "extra large|X-Large"),
    ("Which way?", "north", "North", "S|south", "N"),
    ("Which month?", "Jan", "Jan.", "June", "January"),
    (WHAT, "mice", "Mice", "cats", "a mouse"),
    (WHAT, "TV", "a TV", "table", "television"),
    ("Which country?", "United States", "", "UK", "USA|U.S."),
    ("How is the door?", "open", "Open", "closed", "It is not closed."),
    ("How many dogs?", "none", "There are no dogs.|No dogs.|0", "3|Two dogs", "No idea."),
    (MUCH, "3/4", "0.75", "1/2|3", "three quarters"),
    (MUCH, "0.25", "1/4", "0.5", "one quarter"),
    (MUCH, "two thirds", "Two thirds", "", "2/3|2"),
    (MUCH, "1/3", "2/6", "2/3", "0.33|one third"),
    (MUCH, "0.33", ".33", "0.34|1/2", "1/3|0.333"),
    (MUCH, "1.5 million", "1,500,000", "2 million|1.5", "1.5M"),
    (MUCH, "1.5M", "1.5 m", "2.5M", "1.5 million"),
    ("What year?", "2020", "2020", "2021|twenty", "twenty twenty"),
    ("Which floor?", "12th", "12th", "eleventh", "twelfth"),
    ("Which floor?", "21st", "21st", "first", "twenty-first"),
    ("What date?", "January 5, 2020", "", "March 9, 2021", "2020-01-05|5 Jan 2020"),
    ("What time is it?", "five past ten", "5 past 10", "twenty past six", "10:05"),
    ("Grade?", "F", "The grade is F.|F", "", "The grade is B.|The grade is a fail."),
    ("Initial?", "T", "The initial is T.", "", "The initial is B."),
    ("这是什么\uff1f", "猫", "猫。", "狗", "这是一只猫。"),
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[1])
def test_answers_are_right_wrong_or_unclear(case):
    question, truth, *lists = case
    item = Item("1", question, (truth,), None, "")
    verdicts = {Custom.canonical(item).truth[0]: "right", "unclear": "unclear"}
    expected = {
        text: verdict
        for verdict, texts in zip(("right", "wrong", "unclear"), lists, strict=True)
        for text in filter(None, texts.split("|"))
    }
    found = {text: verdicts.get(Custom().sensibly(item, text), "wrong") for text in expected}
    assert found == expected


def test_english_number_words_are_those_of_num2words():
    for number in *range(-3, 1200), 20_017, 305_000, 999_999, 7_040_001, Decimal("3.07"):
        assert plain(num2words(number)) == str(number)


def test_a_mixed_file_is_read_row_by_row_and_names_what_is_unclear(tmp_path):
    rows = [
        *(f"{DOG};Y;Yes.", f"{DOG};N;No.", f"{MANY};twelve;12", f"{MUCH};2,5;2.5"),
        *(f"{SIZE};L;Size L", f"{DOG};yes;There is a dog with no collar.", f"{PERRO};sí;Sí."),
        *(f"{PERRO};no;No.", f"{MANY};3;4", f"{MUCH};1.500;1500"),
    ]
    path = tmp_path / "mine.csv"
    path.write_text("image;question;answer;prediction" + "".join(f"\na;{r}" for r in rows), "utf-8")
    scores = as_json("score", "custom", "--answers", path)
    assert (scores["accuracy"], scores["unclear_ratio"]) == (80, 10)
    assert '"1500" for item 10' in resdec("score", "custom", "--answers", path).stdout
