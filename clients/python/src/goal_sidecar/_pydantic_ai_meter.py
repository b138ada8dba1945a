"""Meters the model calls of Pydantic AI. Outside an agent run the wrappers do nothing."""

from __future__ import annotations

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from functools import wraps
from typing import Any

from pydantic_ai import ModelResponse
from pydantic_ai.models import Model, StreamedResponse

from ._meter import STREAM_ENDED_EARLY, CallUsage, Meter, ModelCall, active_meter, instrument_subclasses

OpenStream = Callable[..., AbstractAsyncContextManager[StreamedResponse]]


def _read_response(call: ModelCall, response: ModelResponse) -> None:
    usage, details = response.usage, response.provider_details or {}
    call.set_model(response.model_name)
    call.set_price_variant(details.get("service_tier"))
    call.set_price_variant(details.get("speed"))
    call.usage = CallUsage(
        usage.input_tokens, usage.output_tokens, usage.cache_read_tokens, usage.cache_write_tokens, usage.cache_write_1h_tokens
    )


def _lacks_finish_reason(response: ModelResponse) -> bool:
    """Detects a stream that was closed early, which Pydantic AI would take for a whole response."""
    if response.state == "suspended" or response.finish_reason or (response.provider_details or {}).get("finish_reason"):
        return False
    return response.state == "incomplete" or (response.provider_name or "").startswith(("anthropic", "bedrock", "google"))


def _wrap_request(request: Callable[..., Awaitable[ModelResponse]]) -> Callable[..., Awaitable[ModelResponse]]:
    @wraps(request)
    async def metered_request(model: Model, /, *args: Any, **kwargs: Any) -> ModelResponse:
        meter = active_meter.get()
        if meter is None:
            return await request(model, *args, **kwargs)
        call = meter.start_call(model.model_name)
        try:
            with call.enclose():
                response = await request(model, *args, **kwargs)
            _read_response(call, response)
            call.is_complete = True
            return response
        finally:
            await call.charge()

    return metered_request


@asynccontextmanager
async def _meter_stream(meter: Meter, name: str, manager: AbstractAsyncContextManager[StreamedResponse]) -> AsyncIterator[StreamedResponse]:
    call = meter.start_call(name)
    stream = None
    try:
        async with AsyncExitStack() as stack:
            with call.enclose():
                stream = await stack.enter_async_context(manager)
            yield stream
        # The caller may have left the block without reading the whole stream.
        was_read_to_end = getattr(stream, "_finished", False)
        if was_read_to_end and _lacks_finish_reason(stream.get()):
            raise ConnectionError(STREAM_ENDED_EARLY)
        call.is_complete = was_read_to_end and stream.get().state == "complete"
    finally:
        if stream is not None:
            _read_response(call, stream.get())
        await call.charge()


def _wrap_request_stream(request_stream: OpenStream) -> OpenStream:
    @wraps(request_stream)
    def metered_request_stream(model: Model, /, *args: Any, **kwargs: Any) -> AbstractAsyncContextManager[StreamedResponse]:
        meter, manager = active_meter.get(), request_stream(model, *args, **kwargs)
        return manager if meter is None else _meter_stream(meter, model.model_name, manager)

    return metered_request_stream


def instrument_models() -> None:
    instrument_subclasses(Model, {"request": _wrap_request, "request_stream": _wrap_request_stream})
