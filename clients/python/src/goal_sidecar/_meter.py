"""Turns the model calls of one agent run into charges. It imports no framework."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from ._values import Spend, is_usage_value
from .errors import GoalSidecarError

STANDARD_VARIANTS = ("auto", "default", "standard")
STREAM_ENDED_EARLY = "the model's stream ended early"


class RoundStoppedError(GoalSidecarError):
    """Raised instead of starting a model call once the round's signal has fired."""


@dataclass
class CallUsage:
    """The token counts of one model call. As in provider usage reports, `input` includes cache reads and writes."""

    input: object = None
    output: object = None
    cache_read: object = None
    cache_write: object = None
    cache_write_1h: object = None


def _to_count(value: Any) -> float:
    return float(value) if is_usage_value(value) else 0


class ModelCall:
    """What is known so far about one model call."""

    def __init__(self, meter: Meter, requested_model: object) -> None:
        self.usage = CallUsage()
        # True once the provider has finished its response, which must then have stated its usage.
        self.is_complete = False
        self._meter = meter
        self._model: str | None = None
        self._price_variant: str | None = None
        self._needs_charge = True
        self.set_model(requested_model)

    def set_model(self, name: object) -> None:
        """Sets the model's name, unless `name` is not one."""
        if isinstance(name, str) and name:
            self._model = name

    def set_price_variant(self, name: object) -> None:
        """Sets the service tier or speed, unless `name` is the standard one."""
        if isinstance(name, str) and name and name not in STANDARD_VARIANTS:
            self._price_variant = name

    def discard(self) -> None:
        """Prevents a charge for this call."""
        self._needs_charge = False

    @contextmanager
    def enclose(self) -> Iterator[None]:
        """Marks a block in which the model may delegate to another metered model. Only the inner call is then charged."""
        token = _enclosing_call.set(self)
        try:
            yield
        finally:
            _enclosing_call.reset(token)

    async def charge(self) -> None:
        """Charges what is known of the call. It is idempotent."""
        spend = self._build_spend() if self._needs_charge else None
        self.discard()
        if spend:
            await self._meter.charge(spend)

    def _build_spend(self) -> Spend | None:
        usage = self.usage
        cache_read, cache_write = _to_count(usage.cache_read), _to_count(usage.cache_write)
        spend: Spend = {}
        # Frameworks report zeros when the provider sent no usage.
        if _to_count(usage.input) or _to_count(usage.output):
            spend = {
                "input_tokens": max(0, _to_count(usage.input) - cache_read - cache_write),
                "cached_input_tokens": cache_read or None,
                "cache_write_tokens": cache_write or None,
                "cache_write_1h_tokens": min(_to_count(usage.cache_write_1h), cache_write) or None,
                "output_tokens": _to_count(usage.output),
            }
        if self.is_complete and not (spend and is_usage_value(usage.input) and is_usage_value(usage.output)):
            spend["usage_unknown"] = True
        return {**spend, "model": self._model, "price_variant": self._price_variant} if spend else None


class Meter:
    def __init__(self, charge: Callable[[Spend], Awaitable[None]], is_stopped: Callable[[], bool]) -> None:
        self.charge = charge
        self._is_stopped = is_stopped

    def start_call(self, requested_model: object) -> ModelCall:
        """Returns a new call, which is charged to `requested_model` unless its response names another."""
        if self._is_stopped():
            raise RoundStoppedError("the round was stopped, so no further model call is made")
        outer_call = _enclosing_call.get()
        if outer_call:
            outer_call.discard()
        return ModelCall(self, requested_model)


_enclosing_call: ContextVar[ModelCall | None] = ContextVar("goal_sidecar.enclosing_call", default=None)
active_meter: ContextVar[Meter | None] = ContextVar("goal_sidecar.active_meter", default=None)
"""The meter of the agent run in progress. Nested agents inherit it."""


def instrument_subclasses(base: type, decorators: Mapping[str, Callable[[Any], Any]]) -> None:
    """Applies each decorator to the method of that name in all subclasses of `base`, including those defined later.

    No hook of an outer run sees the model calls of a nested agent, so they are metered in the model classes.
    """
    original_hook = vars(base).get("__init_subclass__")

    def instrument_class(subclass: type) -> None:
        for name, decorator in decorators.items():
            method = getattr(subclass, name, None)
            # functools.wraps copies attributes, so the marker is the wrapper itself and not a flag.
            if method is None or method is getattr(base, name, None) or getattr(method, "_metered_wrapper", None) is method:
                continue
            wrapper = decorator(method)
            wrapper._metered_wrapper = wrapper
            setattr(subclass, name, wrapper)
        descendants: list[type] = subclass.__subclasses__()
        for descendant in descendants:
            instrument_class(descendant)

    def init_subclass(subclass: type, /, **kwargs: object) -> None:
        if original_hook:
            original_hook.__get__(None, subclass)(**kwargs)
        else:
            super(base, subclass).__init_subclass__(**kwargs)  # type: ignore[arg-type]
        instrument_class(subclass)

    instrument_class(base)
    base.__init_subclass__ = classmethod(init_subclass)  # type: ignore[assignment, method-assign]
