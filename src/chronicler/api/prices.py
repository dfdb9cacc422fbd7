"""Finds a model's price, in the `prices` setting or else in the package `genai-prices`.

Only the list that comes with the package is read. Its updater, which would use the network, is
never started. Its calculator is too slow for a year of requests, so `search/cost.py` does the sums.
"""

import re
from collections.abc import Mapping
from datetime import UTC, datetime
from decimal import Decimal

from chronicler.errors import ChroniclerError, install_extra
from chronicler.search.cost import UNITS_PER_DOLLAR, Tariff, Tier
from chronicler.search.models import plain_name
from chronicler.settings import Price, Rates

try:
    from genai_prices import types
    from genai_prices.data import providers
except ImportError as error:
    raise ChroniclerError(
        f"the cost needs the optional packages of the extra [cost] ({error})",
        install_extra("cost"),
    ) from None

_RELEASE = r"(-preview)?(-\d\d-\d\d|-\d\d-\d{4}|-\d{3}|[-@]\d{8}|-customtools)?"
"""These endings of a name mark a release of a model, and not another model."""


class PriceList:
    """Finds the tariff of a model at a given time. Each model's name is looked up only once."""

    def __init__(self, own: Mapping[str, Price]) -> None:
        """`own` is the `prices` setting, which takes precedence over the package."""
        tariffs = {name: _own_tariff(price) for name, price in own.items()}
        # A key covers every thinking level of its model, unless another key fits a name better.
        self._own = {_spelling(plain_name(name)): tariff for name, tariff in tariffs.items()}
        self._own |= {_spelling(name): tariff for name, tariff in tariffs.items()}
        self._models: dict[str, Tariff | types.ModelInfo | None] = {}
        self._tariffs: dict[int, Tariff] = {}
        """The keys are the identities of the package's prices, which cannot be hashed."""

    def tariff(self, name: str, time: int) -> Tariff:
        """Return the tariff at a time in seconds since 1970. It is empty if there is no price."""
        if name not in self._models:
            self._models[name] = self._own.get(_spelling(name)) or self._find(plain_name(name))
        model = self._models[name]
        if not isinstance(model, types.ModelInfo):
            return model or ()
        prices = model.get_prices(datetime.fromtimestamp(time, UTC))
        if id(prices) not in self._tariffs:
            self._tariffs[id(prices)] = _listed_tariff(prices)
        return self._tariffs[id(prices)]

    def _find(self, plain: str) -> Tariff | types.ModelInfo | None:
        """Look up a name without a level. Antigravity also drops the ending that the API adds."""
        for name in (plain, f"{plain}-preview", f"{plain}-maas"):
            found = self._own.get(_spelling(name)) or _listed_model(name.lower())
            if found:
                return found
        return None


def _spelling(name: str) -> str:
    """Return a model's name in a form that ignores case and the signs between its words."""
    return "-".join(re.split(r"[\s()._-]+", name.lower())).strip("-")


def _listed_model(name: str) -> types.ModelInfo | None:
    """Return the model that Google offers under this name, or None.

    The package also matches by prefix, and would give "gemini-3.8-flash-lite" the price of
    "gemini-3.8-flash". Its match is therefore accepted only for a model's own name or a listed
    alias. An alias that ends in "-latest" is refused, because it has meant several models.
    """
    google = next(provider for provider in providers if provider.id == "google")
    model = google.find_model(name, all_providers=providers)
    if model is None or name.endswith("-latest"):
        return None
    clauses = model.match.or_ if isinstance(model.match, types.ClauseOr) else [model.match]
    is_alias = types.ClauseEquals(name) in clauses
    own_names = re.escape(model.id.replace(".", "-")) + _RELEASE
    return model if is_alias or re.fullmatch(own_names, name.replace(".", "-")) else None


def _listed_tariff(prices: types.ModelPrice) -> Tariff:
    """Convert the package's prices. Cached input without a price of its own costs as input does."""
    input = prices.input_mtok
    output = prices.output_mtok
    if input is None or output is None:
        return ()
    cached = input if prices.cache_read_mtok is None else prices.cache_read_mtok
    kinds = input, cached, output
    tiers = [tier for kind in kinds if isinstance(kind, types.TieredPrices) for tier in kind.tiers]
    return tuple(
        Tier(above, *(_units(_price_above(above, kind)) for kind in kinds))
        for above in sorted({-1, *(tier.start for tier in tiers)})
    )


def _price_above(above: int, price: Decimal | types.TieredPrices) -> Decimal:
    """Return the price for a request that has just over `above` input tokens."""
    if isinstance(price, Decimal):
        return price
    return [price.base, *(tier.price for tier in price.tiers if tier.start <= above)][-1]


def _own_tariff(price: Price) -> Tariff:
    def tier(above: int, rates: Rates) -> Tier:
        cached = rates.input if rates.cached is None else rates.cached
        return Tier(above, *map(_units, (rates.input, cached, rates.output)))

    tiers = [tier(-1, price)]
    if price.long:
        tiers.append(tier(price.long.above, price.long))
    return tuple(tiers)


def _units(dollars_per_million: Decimal | float) -> int:
    """Convert a price for a million tokens to the units of money that one token costs."""
    return round(Decimal(str(dollars_per_million)) * UNITS_PER_DOLLAR / 1_000_000)
