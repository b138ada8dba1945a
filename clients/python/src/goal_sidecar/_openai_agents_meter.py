"""Meters the model calls of the OpenAI Agents SDK. Outside an agent run the wrappers do nothing."""

from __future__ import annotations

from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any

from agents import Model, ModelResponse

from ._meter import Meter, ModelCall, active_meter, instrument_subclasses
from ._values import try_get_member, try_get_path

# Collects what the model in progress fetches: a provider's response, or a pair of a placeholder and a stream.
_fetched_responses: ContextVar[list[object] | None] = ContextVar("goal_sidecar.openai_agents", default=None)


def _read_usage(call: ModelCall, usage: object) -> None:
    """Reads a Usage of the SDK, or one of the Responses API, which has the same fields."""
    call.usage.input = try_get_member(usage, "input_tokens")
    call.usage.output = try_get_member(usage, "output_tokens")
    call.usage.cache_read = try_get_path(usage, "input_tokens_details", "cached_tokens")
    call.usage.cache_write = try_get_path(usage, "input_tokens_details", "cache_write_tokens")


def _read_provider_response(call: ModelCall, response: object) -> None:
    call.set_model(try_get_member(response, "model"))
    if try_get_member(response, "usage") is not None:
        # Earlier events repeat the requested tier, which the provider may not grant.
        call.set_price_variant(try_get_member(response, "service_tier"))


def _read_fetched_responses(call: ModelCall, responses: list[object]) -> None:
    """Reads what the SDK drops: the model and service tier of an unstreamed response, and LiteLLM's one-hour cache writes."""
    for response in responses:
        _read_provider_response(call, response)
        # A LiteLLM stream retains its chunks.
        chunks = try_get_member(response[-1], "chunks") if isinstance(response, tuple) else [response]
        for chunk in chunks or []:
            lifetimes = try_get_path(chunk, "usage", "prompt_tokens_details", "cache_creation_token_details")
            call.usage.cache_write_1h = try_get_member(lifetimes, "ephemeral_1h_input_tokens") or call.usage.cache_write_1h


@contextmanager
def _collect_responses(responses: list[object]) -> Iterator[None]:
    token = _fetched_responses.set(responses)
    try:
        yield
    finally:
        _fetched_responses.reset(token)


def _wrap_fetch_response(fetch_response: Callable[..., Awaitable[object]]) -> Callable[..., Awaitable[object]]:
    @wraps(fetch_response)
    async def observed_fetch_response(*args: Any, **kwargs: Any) -> object:
        response = await fetch_response(*args, **kwargs)
        responses = _fetched_responses.get()
        if responses is not None:
            responses.append(response)
        return response

    return observed_fetch_response


def _wrap_get_response(get_response: Callable[..., Awaitable[ModelResponse]]) -> Callable[..., Awaitable[ModelResponse]]:
    @wraps(get_response)
    async def metered_get_response(model: Model, /, *args: Any, **kwargs: Any) -> ModelResponse:
        meter = active_meter.get()
        if meter is None:
            return await get_response(model, *args, **kwargs)
        call = meter.start_call(try_get_member(model, "model"))
        fetched: list[object] = []
        try:
            with call.enclose(), _collect_responses(fetched):
                response = await get_response(model, *args, **kwargs)
            _read_fetched_responses(call, fetched)
            _read_usage(call, response.usage)
            call.is_complete = True
            return response
        finally:
            await call.charge()

    return metered_get_response


async def _meter_stream(meter: Meter, name: object, events: AsyncIterator[object]) -> AsyncIterator[object]:
    call = meter.start_call(name)
    fetched: list[object] = []
    try:
        while True:
            with call.enclose(), _collect_responses(fetched):
                event = await anext(events, None)
            if event is None:
                return
            response = try_get_member(event, "response")
            if response is not None:
                _read_provider_response(call, response)
                _read_usage(call, try_get_member(response, "usage"))
            if try_get_member(event, "type") == "response.completed":
                _read_fetched_responses(call, fetched)
                call.is_complete = True
                await call.charge()
            yield event
    finally:
        try:
            await call.charge()
        finally:
            if isinstance(events, AsyncGenerator):
                await events.aclose()


def _wrap_stream_response(stream_response: Callable[..., AsyncIterator[object]]) -> Callable[..., AsyncIterator[object]]:
    @wraps(stream_response)
    def metered_stream_response(model: Model, /, *args: Any, **kwargs: Any) -> AsyncIterator[object]:
        meter, events = active_meter.get(), stream_response(model, *args, **kwargs)
        return events if meter is None else _meter_stream(meter, try_get_member(model, "model"), events)

    return metered_stream_response


def instrument_models() -> None:
    decorators: dict[str, Callable[[Any], Any]] = {
        "get_response": _wrap_get_response,
        "stream_response": _wrap_stream_response,
        "_fetch_response": _wrap_fetch_response,
    }
    instrument_subclasses(Model, decorators)
