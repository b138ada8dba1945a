"""Converts the host's usage counters and text to wire values. Error messages never include the host's values."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from typing import Any, TypedDict

MAX_SAFE_INTEGER = 2**53 - 1
# A character takes up to 12 bytes in JSON, so this keeps a reply's text fields under the 8 MiB message limit.
MAX_TEXT_LENGTH = 100_000
MAX_FINGERPRINT_BYTES = 1_000_000
MAX_LABEL_BYTES = 512

# Maps each usage counter's Python name to its wire name.
USAGE_WIRE_NAMES = {
    "tokens": "tokens",
    "cost_micros": "costMicros",
    "input_tokens": "inputTokens",
    "cached_input_tokens": "cachedInputTokens",
    "cache_write_tokens": "cacheWriteTokens",
    "cache_write_1h_tokens": "cacheWrite1hTokens",
    "output_tokens": "outputTokens",
}
TOKEN_PART_NAMES = tuple(name for name in USAGE_WIRE_NAMES if name not in ("tokens", "cost_micros"))
MODEL_WIRE_NAMES = {"model": "model", "price_variant": "priceVariant"}


class ModelUsage(TypedDict, total=False):
    """The usage in a charge, a turn's result or a verdict. Fractions are rounded up."""

    tokens: float | None
    cost_micros: float | None
    input_tokens: float | None
    """Input that was neither read from a cache nor written to one."""
    cached_input_tokens: float | None
    cache_write_tokens: float | None
    cache_write_1h_tokens: float | None
    """The part of `cache_write_tokens` that was written to a one-hour cache."""
    output_tokens: float | None
    model: str | None
    """The model that was called. Without `cost_micros`, the sidecar prices the usage."""
    price_variant: str | None
    """The service tier or speed of the call, such as priority or fast."""


class Spend(ModelUsage, total=False):
    """The usage that a charge adds. Set `tokens` or its parts, not both."""

    source: str | None
    usage_unknown: bool | None
    """True for a model call whose provider stated no usage. It blocks a goal that has a token or cost budget."""


class Delay(TypedDict, total=False):
    """A wait, or the backoff before a retry. Without `ms`, the sidecar chooses the duration."""

    ms: float | None
    reason: str | None


def get_member(value: object, name: str) -> Any:
    """Reads a key of a mapping, or an attribute of anything else."""
    return value.get(name) if isinstance(value, Mapping) else getattr(value, name, None)


def try_get_member(value: object, name: str) -> Any:
    """Like get_member, but returns None on an exception, such as from an unrelated property of the same name."""
    try:
        return get_member(value, name)
    except Exception:
        return None


def try_get_path(value: object, *names: str) -> Any:
    """Applies try_get_member for each of `names` in turn."""
    for name in names:
        value = try_get_member(value, name)
    return value


def is_usage_value(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value <= MAX_SAFE_INTEGER


def encode_usage_value(name: str, value: Any) -> int:
    """Rounds up, so that many small costs are not lost."""
    if not is_usage_value(value):
        raise TypeError(f"{name} must be a number from 0 to {MAX_SAFE_INTEGER}")
    return math.ceil(float(value))


def encode_usage(counters: Mapping[str, object]) -> dict[str, Any]:
    return {key: encode_usage_value(name, counters[name]) for name, key in USAGE_WIRE_NAMES.items() if counters.get(name) is not None}


def encode_model(value: object) -> dict[str, Any]:
    """Encodes the model and price variant of a turn's result or a verdict. One that is not a string is ignored."""
    labels = {key: try_get_member(value, name) for name, key in MODEL_WIRE_NAMES.items()}
    return {key: _sanitize_label(label) for key, label in labels.items() if isinstance(label, str)}


def build_charge_params(spend: Mapping[str, object]) -> dict[str, Any]:
    """Validates as the sidecar does, because a round's charge may be sent after an error can no longer reach its caller."""
    for name in spend.keys() - Spend.__optional_keys__:
        raise TypeError(f"charge() got an unexpected keyword argument {name!r}")
    params = encode_usage(spend)
    if spend.get("usage_unknown") is True:
        params["usageUnknown"] = True
    if not params:
        raise TypeError(f"a charge requires at least one of {', '.join(USAGE_WIRE_NAMES)}")
    if "tokens" in params and any(USAGE_WIRE_NAMES[name] in params for name in TOKEN_PART_NAMES):
        raise TypeError(f"tokens cannot be combined with {', '.join(TOKEN_PART_NAMES)}")
    if params.get("cacheWrite1hTokens", 0) > params.get("cacheWriteTokens", 0):
        raise TypeError("cache_write_1h_tokens is part of cache_write_tokens, and cannot exceed it")
    for name, key in {"source": "source", **MODEL_WIRE_NAMES}.items():
        label = spend.get(name)
        if isinstance(label, str):
            params[key] = _sanitize_label(label)
        elif label is not None:
            raise TypeError(f"{name} must be a string")
    return params


def _sanitize_label(label: str) -> str:
    """Truncates a charge's source, model or price variant, so that the charge is not rejected."""
    return _sanitize_unicode(label).encode()[:MAX_LABEL_BYTES].decode(errors="ignore")


def _sanitize_unicode(value: str | bytes | bytearray) -> str:
    if not isinstance(value, str):
        return value.decode(errors="replace")
    return value if value.isascii() else value.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def sanitize_text(value: object) -> str | None:
    """Replaces invalid Unicode, and truncates the middle of text over MAX_TEXT_LENGTH. Returns None for other types."""
    if not isinstance(value, str | bytes | bytearray):
        return None
    if len(value) <= MAX_TEXT_LENGTH:
        return _sanitize_unicode(value)
    half = MAX_TEXT_LENGTH // 2
    return f"{_sanitize_unicode(value[:half])}\n[…]\n{_sanitize_unicode(value[-half:])}"


def encode_fingerprint(value: object) -> str | None:
    """Hashes bytes and long text, because sanitizing or truncating could make distinct fingerprints collide."""
    if isinstance(value, str):
        if len(json.dumps(value)) <= MAX_FINGERPRINT_BYTES:
            return _sanitize_unicode(value)
        value = value.encode(errors="surrogatepass")
    if not isinstance(value, bytes | bytearray):
        return None
    import hashlib

    return hashlib.sha256(value).hexdigest()


def encode_delay(value: object) -> dict[str, Any] | None:
    """Encodes a `wait` or `retry`, which may be True. Returns None for an unrelated value, such as an SDK's retry settings."""
    if value is None:
        return None
    if value is True:
        return {}
    ms = try_get_member(value, "ms")
    delay = omit_none(
        ms=encode_usage_value("ms", ms) if is_usage_value(ms) else None, reason=sanitize_text(try_get_member(value, "reason"))
    )
    if isinstance(value, Mapping):
        return delay if delay or value.keys() <= {"ms", "reason"} else None
    return delay if "ms" in delay else None


def to_milliseconds(seconds: float | None) -> int | None:
    return None if seconds is None else math.ceil(min(seconds * 1000, MAX_SAFE_INTEGER))


def omit_none(**members: object) -> dict[str, Any]:
    return {key: value for key, value in members.items() if value is not None}
