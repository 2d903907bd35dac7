"""The closed lists of English words that limit what a method may change."""

# With a determiner before it, one of these shows that an answer describes a picture in English.
DETERMINERS = frozenset(["the", "this"])
PICTURES = frozenset(["image", "picture", "photo", "photograph", "scene", "video"])

_DENIALS = """
    no not non nor none never neither nothing nobody nowhere without cannot cant unable impossible
    absent absence missing lack lacks lacking devoid except instead rather nonexistent invisible
    lacked unseen unrelated unavailable fails
    isn aren wasn weren don doesn didn hasn haven hadn couldn wouldn shouldn 't
    sorry apologize apologise apologies unfortunately refuse decline incorrect false wrong mistaken
"""
_READING = """
    text texts read reads say says saying written writing writes word words wording phrase sentence
    letter letters lettering label labeled labelled title titled caption captioned inscription
    inscribed spelled spells states quote message headline transcription transcript json
    reading stating spelling printed marked called name named names labels titles phrases
    page document screenshot menu receipt
"""
_CONCLUDING = "answer therefore thus hence conclusion conclude"
# What follows one of these is the thing denied, the picture's own text, or a conclusion.
STOPS = frozenset((_DENIALS + _READING + _CONCLUDING).split())

_VERDICTS = """
    yes true correct is are was were am be do does did has have had can could will won would should
    i but however although though yet only actually empty free hardly barely scarcely
    unclear unknown uncertain unsure unspecified unidentified unidentifiable unreadable illegible
    indistinct indiscernible obscured hidden difficult hard
"""
_HEDGES = """
    may might must maybe perhaps possibly possible probably probable likely unlikely presumably
    apparently potentially seem seems seemed seemingly appear appears appeared look looks
    suggest suggests suggesting suggestive indicate indicates indicating imply implies implying
    resemble resembles resembling approximately roughly about almost nearly somewhat either or
    clearly definitely certainly around appearing seeming suggested estimated supposedly arguably
"""
_NUMBERS = """
    zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen
    sixteen seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety
    hundred hundreds thousand thousands million millions billion dozen dozens half quarter
    first second third fourth fifth sixth seventh eighth ninth tenth once twice
    eleventh twelfth thirteenth fourteenth fifteenth twentieth hundredth trillion lone sole
    single double triple pair couple trio both all few several many multiple numerous
"""
_COLOURS = """
    black white gray grey red green blue yellow orange purple pink brown beige tan cream ivory gold
    golden silver bronze copper maroon burgundy crimson scarlet navy teal turquoise cyan aqua azure
    violet lavender lilac magenta indigo olive lime khaki amber peach coral charcoal blond blonde
    reddish greenish bluish yellowish pinkish brownish grayish greyish whitish purplish
    dark light pale salmon mint rust chestnut plum rose sepia mustard emerald mauve ochre taupe
"""
_SIDES = """
    left right leftmost rightmost top bottom upper lower front back rear middle center centre
    above below under beneath underneath behind inside outside north south east west
    foreground background far near opposite over beside up down northern southern eastern western
"""
# The word after one of these is what it counts or colours, and so is the model's own too.
ATTRIBUTES = frozenset((_NUMBERS + _COLOURS).split())
# These neither gain a place nor give theirs up.
FIXED = STOPS | ATTRIBUTES | frozenset((_VERDICTS + _HEDGES + _SIDES).split())
