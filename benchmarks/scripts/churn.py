"""Little but allocation: strings, tuples, lists and dicts, most of which die young."""

rows = {}
for number in range(1_000_000):
    rows[number % 1000] = {"id": str(number), "pair": (number, [number / 2])}
