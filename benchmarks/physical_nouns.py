"""Derive the claim finder's list of physical nouns from WordNet 3.0.

    python benchmarks/physical_nouns.py FOLDER

FOLDER holds `index.noun`, `data.noun` and `noun.exc`; Debian's `wordnet-base` has them.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import typer

PACKAGE = Path(__file__).parents[1] / "resdec_vllm" / "verification" / "claims"

# The numbers of WordNet's lexicographer files.
ANIMAL, ARTIFACT, BODY, FOOD, OBJECT, PERSON, PLANT, SUBSTANCE = 5, 6, 8, 13, 17, 18, 20, 27
PHYSICAL = {ANIMAL, ARTIFACT, BODY, FOOD, OBJECT, PERSON, PLANT, SUBSTANCE}
# WordNet does not say what can be counted, but kinds of these foods seldom can.
UNCOUNTED_FOODS = {"beverage", "dairy_product", "flavorer", "meat", "pasta", "spread"}
ENTRY = re.compile(r"[a-z]{2,}(?:[_-][a-z]+)?|[a-z]-[a-z]+")


class Sense(NamedTuple):
    kind: int
    names: list[str]
    parents: list[str]
    is_individual: bool


def rows(path: Path) -> Iterator[list[str]]:
    for line in path.read_text().splitlines():
        if not line.startswith(" "):
            yield line.partition("|")[0].split()


def read_senses(folder: Path) -> dict[str, Sense]:
    senses = {}
    for row in rows(folder / "data.noun"):
        names_end = 4 + 2 * int(row[3], 16)
        links = list(zip(row[names_end + 1 :: 4], row[names_end + 2 :: 4], strict=True))
        senses[row[0]] = Sense(
            kind=int(row[1]),
            names=row[4:names_end:2],
            parents=[target for symbol, target in links if symbol == "@"],
            is_individual=any(symbol == "@i" for symbol, _ in links),
        )
    return senses


def is_uncounted(sense: Sense, senses: dict[str, Sense]) -> bool:
    if sense.kind != FOOD:
        return sense.kind == SUBSTANCE
    return sense.names[0] in UNCOUNTED_FOODS or any(
        senses[parent].kind == FOOD and is_uncounted(senses[parent], senses)
        for parent in sense.parents
    )


def physical_sense(word: str, own: list[Sense], ranked: bool) -> Sense | None:
    # Senses that were never counted in a corpus come in no useful order, so look further.
    common = [sense for sense in own if not sense.is_individual][: 2 if ranked else 3]
    for rank, sense in enumerate(common):
        # Made things keep their capital ("Frisbee"); peoples and genera are not wanted.
        if word not in sense.names and sense.kind not in {ARTIFACT, FOOD}:
            continue
        # A later sense that is a person is mostly a figure of speech: "a beauty", "a success".
        if sense.kind in PHYSICAL and not (rank and sense.kind == PERSON):
            return sense
    return None


def main(folder: Path) -> None:
    senses = read_senses(folder)
    marks = {}
    for row in rows(folder / "index.noun"):
        word, count = row[0], int(row[2])
        own = [senses[offset] for offset in row[-count:]]
        sense = physical_sense(word, own, ranked=row[-count - 1] != "0")
        if sense and ENTRY.fullmatch(word):
            living = sense.kind in {ANIMAL, PERSON}
            marks[word] = "\tliving" if living else "\tmass" if is_uncounted(sense, senses) else ""
    for plural, singular, *_ in rows(folder / "noun.exc"):
        if singular in marks and plural != singular and ENTRY.fullmatch(plural):
            marks.setdefault(plural, "\tplural")
    lines = (f"{word.replace('_', ' ')}{marks[word]}\n" for word in sorted(marks))
    (PACKAGE / "physical_nouns.txt").write_text("".join(lines))

    header = (folder / "index.noun").read_text().splitlines()
    licence = (line.strip().partition(" ")[2] + "\n" for line in header if line.startswith(" "))
    (PACKAGE / "WORDNET_LICENSE.txt").write_text("".join(licence))


if __name__ == "__main__":
    typer.run(main)
