"""Reading a request body so that we and the provider cannot read it differently."""

import re
from collections.abc import Collection
from typing import Any

import jiter
import msgspec

Fields = dict[str, Any]

LARGEST_CAP = 10_000_000
_MODEL_NAME = re.compile(r"[\w.:/@+~=-]{1,200}", re.ASCII)
_DUPLICATE = re.compile(r'Detected duplicate key "(?:(\w{1,32})"|.*)(?:.*?)( at line \d+ column \d+)?$', re.S)

encode = msgspec.json.Encoder(decimal_format="number").encode


class BadRequest(Exception):
    def __init__(self, message: str, code: str = "invalid_request") -> None:
        super().__init__(message)
        self.code = code


def parse_object(body: bytes) -> Fields:
    """Numbers are kept exact, so they go upstream with the value they came with."""
    try:
        fields = jiter.from_json(
            body, allow_inf_nan=False, cache_mode="keys", catch_duplicate_keys=True, float_mode="decimal"
        )
    except (ValueError, ArithmeticError) as error:
        if found := _DUPLICATE.match(str(error)):
            name = f" {found[1]!r}" if found[1] else ""
            raise BadRequest(
                f"The body has a duplicate key{name}{found[2] or ''}.", "duplicate_key"
            ) from None
        raise BadRequest(f"The body is not valid JSON: {error}.", "invalid_json") from None
    if not isinstance(fields, dict):
        raise BadRequest("The body must be a JSON object.", "invalid_json")
    return fields


def check_spelling(fields: Fields, metered: Collection[str]) -> None:
    """Go's JSON decoder, for one, would read `MAX_TOKENS` as `max_tokens`."""
    for name in fields:
        if name not in metered and (folded := name.casefold()) in metered:
            raise BadRequest(f"Write the field {folded!r} in lower case, and only once.", "duplicate_key")


def model_name(fields: Fields) -> str:
    model = fields.get("model")
    if not isinstance(model, str) or not _MODEL_NAME.fullmatch(model):
        raise BadRequest("'model' must be the name of a model.")
    return model


def whole_number(fields: Fields, name: str, least: int, most: int = LARGEST_CAP) -> int | None:
    value = fields.get(name)
    if value is None:
        return None
    if type(value) is not int or not least <= value <= most:
        raise BadRequest(f"{name!r} must be a whole number from {least} to {most}.", "invalid_value")
    return value


def typed(fields: Fields, name: str, kind: type[Any]) -> Any:
    """The field's value or `None`. A provider might coerce another type into something we did not see."""
    value = fields.get(name)
    if value is not None and type(value) is not kind:
        expected = {bool: "true or false", str: "a string", list: "an array", dict: "an object"}[kind]
        raise BadRequest(f"{name!r} must be {expected}.", "invalid_value")
    return value


def objects(fields: Fields, name: str) -> list[Fields]:
    values: list[Fields] = typed(fields, name, list) or []
    for value in values:
        if type(value) is not dict:
            raise BadRequest(f"Every entry of {name!r} must be an object.", "invalid_value")
    return values


def label(value: Any) -> str:
    """A caller's word for a kind of tool or content, if it is plainly no more than that."""
    return value if isinstance(value, str) and re.fullmatch(r"[\w:.-]{1,48}", value) else "unknown"
