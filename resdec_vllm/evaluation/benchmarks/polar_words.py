"""Yes and no in many languages."""

import unicodedata

# Each language's ways to say yes, then no. A word that is yes in one and no in another is left out.
_WORDS = {
    "Afrikaans, Dutch": ("ja", "nee,neen"),
    "Arabic, Persian, Urdu": ("نعم,أجل,بله,آره,ہاں,جی ہاں", "لا,كلا,نه,خیر,نہیں,جی نہیں"),
    "Bengali": ("হ্যাঁ", "না"),
    "Chinese": ("是,是的,对,對,对的,對的,有,有的", "否,不,不是,不是的,不对,不對,没有,沒有"),
    "Czech, Slovak": ("ano,áno", "ne,nie"),
    "Danish, Icelandic, Norwegian, Swedish": ("ja,já", "nej,nei"),
    "English": ("yes,yeah,yep,true,correct", "no,nope,false,incorrect"),
    "Estonian, Finnish": ("jah,kyllä", "ei"),
    "French": ("oui,vrai", "non,faux"),
    "German": ("ja,wahr", "nein,falsch"),
    "Greek": ("ναι", "όχι,οχι"),  # noqa: RUF001
    "Hebrew": ("כן", "לא"),
    "Hindi": ("हाँ,हां,जी हाँ,जी हां", "नहीं,जी नहीं"),
    "Hungarian": ("igen", "nem"),
    "Indonesian, Malay": ("ya,iya", "tidak,bukan"),
    "Italian": ("sì,vero", "no,falso"),
    "Japanese": ("はい,ええ", "いいえ"),
    "Korean": ("네,예", "아니요,아니오,아뇨"),
    "Latvian, Lithuanian": ("jā,taip", "nē,ne"),
    "Polish": ("tak", "nie"),
    "Portuguese": ("sim,verdadeiro", "não,nao,falso"),
    "Romanian, Serbo-Croatian, Slovene": ("da", "nu,ne"),
    "Russian, Ukrainian, Bulgarian": ("да,так", "нет,ні,не"),
    "Spanish": ("sí,si,verdadero", "no,falso"),
    "Swahili": ("ndiyo,ndio", "hapana"),
    "Thai": ("ใช่", "ไม่,ไม่ใช่"),
    "Turkish": ("evet", "hay\u0131r,hayir"),
    "Vietnamese": ("có,vâng", "không"),
}


def folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


MEANINGS = {
    folded(word): meaning
    for lists in _WORDS.values()
    for meaning, words in zip(("yes", "no"), lists, strict=True)
    for word in words.split(",")
}
