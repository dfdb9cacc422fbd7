"""Works out what requests cost. Money is counted in whole units, so that the sums are exact."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from chronicler.search.models import plain_name

UNITS_PER_DOLLAR = 10**15


class Tier(NamedTuple):
    """A tier has the units that each token costs in a request of more than `above` input tokens."""

    above: int
    input: int
    cached: int
    output: int


Tariff = tuple[Tier, ...]
"""A tariff is a model's tiers in rising order. It is empty if the model has no price."""
FindTariff = Callable[[str, int], Tariff]
"""This function returns the tariff for a model's name and a time in seconds since 1970."""


@dataclass
class Cost:
    """This is the cost of a group of requests, and the tokens among them that have no price."""

    units: int = 0
    unpriced: int = 0
    unpriced_models: set[str] = field(default_factory=set)

    def add(
        self,
        model: str,
        tariff: Tariff,
        sums: Sequence[int],
        requests: Callable[[], Iterable[Sequence[int]]],
    ) -> None:
        """Add some requests, whose counts are in the order of `usage.FIGURES` and add up to `sums`.

        `requests` reads the counts of each request. That is slow, so it is called only if one of
        the requests could be long enough for a higher tier.
        """
        _, input, _, output, thoughts, tool, unpriced = sums
        if tariff:
            unpriced -= input + output + thoughts + tool
            is_short = len(tariff) == 1 or input + tool <= tariff[1].above
            self.units += _units(tariff, [sums] if is_short else requests())
        if unpriced > 0:
            self.unpriced += unpriced
            self.unpriced_models.add(plain_name(model))


def _units(tariff: Tariff, requests: Iterable[Sequence[int]]) -> int:
    """Price each request at its own tier. Tool use is billed as input, and thoughts as output."""
    highest_first = tariff[::-1]
    units = 0
    for _, input, cached, output, thoughts, tool, _ in requests:
        if cached > input:
            cached = input
        for above, for_input, for_cached, for_output in highest_first:
            if input + tool > above:
                units += (input + tool - cached) * for_input + cached * for_cached
                units += (output + thoughts) * for_output
                break
    return units
