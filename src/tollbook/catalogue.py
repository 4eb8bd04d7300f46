"""Published rates, read from genai-prices as a table. Its calculator is not used: it prices gaps at zero."""

import json
import re
from decimal import Decimal
from functools import cache
from typing import TYPE_CHECKING

from tollbook.core.instants import local
from tollbook.core.money import ONE
from tollbook.core.rates import STANDARD, Listed, Listing
from tollbook.core.snapshot import Catalogue

if TYPE_CHECKING:
    from genai_prices.types import ModelPrice, Provider

_OUR_NAMES = {
    "input_mtok": "input",
    "cache_read_mtok": "cache_read",
    "cache_write_mtok": "cache_write",
    "cache_write_1h_mtok": "cache_write_long",
    "output_mtok": "output",
    "output_reasoning_mtok": "reasoning",
    "input_audio_mtok": "audio_input",
    "output_audio_mtok": "audio_output",
    "web_searches_kcount": "search",
}
_OTHER_FEES = {"requests_kcount", "output_citation_mtok", "output_image_mtok", "output_video_mtok"}
_TIER_KEYS = {"service_tier", "speed"}

# Anthropic adds a tenth for `inference_geo = "us"`, which models from before Claude 4.6 do not offer.
_US_PREMIUM = Decimal("1.1")
_WITHOUT_REGIONS = re.compile(r"claude-(v1|2|3|[a-z]+-4-[0-5])\b")


def open_catalogue(document: str | None) -> Catalogue:
    """The catalogue in a document of genai-prices' own format, or else the one that is installed."""

    @cache
    def providers() -> "list[Provider]":
        # Imported on first use: it takes a quarter of a second, which most commands never need.
        from genai_prices.data import providers as installed
        from genai_prices.types import _providers_from_raw

        return (
            installed if document is None else _providers_from_raw(json.loads(document, parse_float=Decimal))
        )

    return lambda provider_id, model, at: _listing(providers(), provider_id, model, at)


def _listing(providers: "list[Provider]", provider_id: str, model: str, at: int) -> Listing | None:
    provider = next((provider for provider in providers if provider.id == provider_id), None)
    info = provider.find_model(model, all_providers=providers) if provider else None
    if provider is None or info is None:
        return None
    when = local(at)
    prices = info.get_prices(when)
    if not {"input_mtok", "output_mtok"} <= vars(prices).keys():
        return None
    tiers = {STANDARD: _steps(prices)}
    if any(info is own for own in provider.models):  # a reseller's tiers are not the maker's
        for variant in info.price_variants or ():
            (key, tier), *others = variant.when.items()
            active = variant.constraint is None or variant.constraint.active(when)
            if key in _TIER_KEYS and not others and active and vars(variant.prices):
                tiers[tier] = _steps(info.get_prices(when, variant.when))
    regional = provider_id == "anthropic" and not _WITHOUT_REGIONS.match(info.id)
    return Listing(
        id=info.id,
        tiers=tiers,
        # Listed windows are rounded down: 1,000,000 stands for 1,047,576.
        context=info.context_window and info.context_window + info.context_window // 20,
        regional_premium=_US_PREMIUM if regional else ONE,
        has_other_fees=not _OTHER_FEES.isdisjoint(vars(prices)),
    )


def _steps(prices: "ModelPrice") -> dict[int, Listed]:
    by_name: dict[str, dict[int, Decimal]] = {}
    for key, price in vars(prices).items():
        if isinstance(price, Decimal) and key in _OUR_NAMES:
            by_name[_OUR_NAMES[key]] = {0: price}
        elif price is not None and key in _OUR_NAMES:
            by_name[_OUR_NAMES[key]] = {0: price.base} | {tier.start: tier.price for tier in price.tiers}
    return {
        above: {name: steps[max(at for at in steps if at <= above)] for name, steps in by_name.items()}
        for above in {above for steps in by_name.values() for above in steps}
    }
