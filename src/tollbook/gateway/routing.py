"""Which upstream serves a model."""

import aiohttp

from tollbook.config.file import STAND_IN_URL, Upstream
from tollbook.core.rates import Card
from tollbook.core.snapshot import Snapshot
from tollbook.gateway.problem import Problem
from tollbook.gateway.stand_in import StandIn
from tollbook.gateway.upstream import HttpLink, Link


class Routes:
    def __init__(
        self, snapshot: Snapshot, upstreams: dict[str, Upstream], session: aiohttp.ClientSession
    ) -> None:
        self._snapshot = snapshot
        links: list[Link] = [
            StandIn(name) if settings.url == STAND_IN_URL else HttpLink(name, settings, session)
            for name, settings in upstreams.items()
        ]
        self.links = {
            link.name: link for link in sorted(links, key=lambda link: link.missing_key is not None)
        }
        self.known_caps: dict[tuple[str, str], int] = {}  # what upstreams have said that their models allow

    def find(self, model: str, named: str | None, now: int) -> tuple[Link, Card]:
        """The upstream named by the caller or by `[models]`, or else the first that has rates for the model."""
        terms = self._snapshot.terms
        if named is not None and named not in self.links:
            raise Problem(
                404, "unknown_upstream", f"There is no such upstream. There is: {', '.join(self.links)}."
            )
        named = named or (entry.upstream if (entry := terms.models.get(model)) else None)
        for link in [self.links[named]] if named else self.links.values():
            if card := self._snapshot.card(link.name, model, now):
                if link.missing_key:
                    message = (
                        f"The model {model} needs {link.missing_key} in the environment of `tollbook serve`."
                    )
                    raise Problem(400, "upstream_not_configured", message)
                return link, card
        cure = f'Check its name, or add its rates to tollbook.toml as [models."{model}"].'
        if terms.currency != "USD" and "USD" not in terms.fx:
            cure = f"Catalogue rates are in USD: add [fx.USD] to tollbook.toml. {cure}"
        raise Problem(400, "unpriced_model", f"The model {model} is unknown or has no price. {cure}")
