"""The common units, each under its usual spellings."""

_SPELLINGS = (
    "% percent pct",
    "° deg degree",
    "c celsius centigrade",
    "f fahrenheit",
    "$ usd dollar",
    "€ eur euro",
    "£ gbp",
    "¥ jpy yen",
    "mm millimeter millimetre",
    "cm centimeter centimetre",
    "m meter metre",
    "km kilometer kilometre",
    "inch inches",
    "ft foot feet",
    "mi mile",
    "km/h kmh kph",
    "mph",
    "mg milligram",
    "g gram gramme",
    "kg kilogram kilo",
    "lb pound",
    "oz ounce",
    "ml milliliter millilitre",
    "l liter litre",
    "s sec second",
    "min minute",
    "h hr hour",
    "yr year",
    "v volt",
    "w watt",
)
# Each spelling's symbol. The plural of a single letter is another unit, as in "ms".
UNITS = {
    word + ending: each.split()[0]
    for each in _SPELLINGS
    for word in each.split()
    for ending in (("", "s") if len(word) > 1 else ("",))
}
