"""Numbers in any country's spelling, and what arithmetic can make of them. An encoder cannot calculate."""

import re
from collections.abc import Sequence
from itertools import combinations, permutations

NUMBER = (
    r"\d+(?=\.\d\d?\.\d)|(?<=\d\.)\d+"  # The parts of a date or a version.
    r"|[1-9]\d{0,2}(?:[., \xa0\u202f]\d{3})+(?:[.,]\d\d?)?(?!\d)"
    r"|\d+(?:[.,]\d+)?"
)
_DECIMALS = re.compile(r"(?:^0[.,]|[.,](?!\d{3}$))(\d+)$")
_FACTORS = (7, 12, 24, 30, 60, 100, 1000, 10_000, 1_000_000)
# With more operands, nearly every number would be some result.
_MOST_OPERANDS, _MOST_OF_THREE, _MOST_IN_TWO_STEPS = 16, 10, 4


def value_of(number: str) -> float:
    decimals = _DECIMALS.search(number)
    whole = re.sub(r"\D", "", number[: decimals.start()] if decimals else number)
    return round(float(f"0{whole}.{decimals[1] if decimals else 0}"), 6)


def conversions(numbers: Sequence[float]) -> set[float]:
    """Between days and weeks, grams and kilograms, the two clocks and the like."""
    scaled = {
        each for n in numbers[:_MOST_OPERANDS] for factor in _FACTORS for each in (n * factor, n / factor)
    }
    hours = {(n + 12) % 24 for n in numbers if n <= 24}
    return {round(each, 6) for each in scaled | hours}


def results(numbers: Sequence[float]) -> set[float]:
    """Sums, differences, products, quotients and percentages of the first numbers, and a rate with a fee."""
    found = set()
    for a, b in permutations(filter(None, numbers[:_MOST_OPERANDS]), 2):
        found |= {a + b, a - b, a * b, a / b, 100 * a / b}
        if b < 100:
            found |= {a * b / 100, a + a * b / 100, a - a * b / 100}
    found.update(map(sum, combinations(numbers[:_MOST_OF_THREE], 3)))
    for a, b, c in permutations(numbers[:_MOST_IN_TWO_STEPS], 3):
        found |= {a * b + c, a * b - c, c - a * b, (a + b) * c, (a - b) * c, a * b * c}
    return {round(each, 2) for each in found}
