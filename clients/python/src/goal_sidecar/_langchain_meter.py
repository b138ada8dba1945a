"""Meters the model calls of LangChain. It propagates callbacks, so calls by nested agents are included."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import wraps
from typing import Any
from uuid import UUID

from langchain_core.callbacks import AsyncCallbackHandler
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.messages.ai import UsageMetadata, add_usage
from langchain_core.outputs import LLMResult

from ._meter import STREAM_ENDED_EARLY, CallUsage, Meter, ModelCall, active_meter, instrument_subclasses
from ._values import try_get_member, try_get_path

# The key of response_metadata under which the usage of Anthropic's message_start event reaches the handler.
START_USAGE_KEY = "goal_sidecar_start_usage"


@dataclass
class _OpenCall:
    call: ModelCall
    provider: object
    streamed_usage: UsageMetadata | None = None
    is_streamed: bool = False

    def set_usage(self, usage: UsageMetadata) -> None:
        # Only the first event of Anthropic's stream itemizes the cache writes by lifetime.
        cache_write_1h = self.call.usage.cache_write_1h
        self.call.usage = _convert_usage(usage)
        self.call.usage.cache_write_1h = self.call.usage.cache_write_1h or cache_write_1h

    def was_closed_early(self, message: AIMessage, metadata: Mapping[str, Any]) -> bool:
        if not self.is_streamed or any(metadata.get(key) for key in ("finish_reason", "stop_reason", "status")):
            return False
        # Other providers, and some OpenAI-compatible servers, may finish a response without a reason.
        return self.provider in ("anthropic", "google_genai") or (self.provider == "openai" and not message.usage_metadata)


class UsageCallbackHandler(AsyncCallbackHandler):
    # An error from a handler then fails the model call.
    raise_error = True

    def __init__(self, meter: Meter) -> None:
        self.called_model = False
        self._meter = meter
        self._open_calls: dict[UUID, _OpenCall] = {}

    async def on_chat_model_start(self, *_: Any, run_id: UUID, metadata: dict[str, Any] | None = None, **__: Any) -> None:
        metadata = metadata or {}
        self._open_calls[run_id] = _OpenCall(self._meter.start_call(metadata.get("ls_model_name")), metadata.get("ls_provider"))

    async def on_llm_new_token(self, token: Any, *, run_id: UUID, chunk: Any = None, **_: Any) -> None:
        open_call, message = self._open_calls.get(run_id), getattr(chunk, "message", None)
        if open_call is None or not isinstance(message, AIMessage):
            return
        open_call.is_streamed = True
        start_usage = message.response_metadata.pop(START_USAGE_KEY, None)
        if start_usage:
            _read_anthropic_usage(open_call.call, start_usage)
        _read_metadata(open_call.call, {**(chunk.generation_info or {}), **message.response_metadata})
        if message.usage_metadata:
            open_call.streamed_usage = add_usage(open_call.streamed_usage, message.usage_metadata)
            open_call.set_usage(open_call.streamed_usage)

    async def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        self.called_model = True
        open_call = self._open_calls.pop(run_id, None)
        # Each choice of a reply carries the usage of the whole call.
        choice = next((choices[0] for choices in response.generations if choices), None)
        message = getattr(choice, "message", None)
        if open_call is None or choice is None or not isinstance(message, AIMessage):
            return
        call, usage = open_call.call, message.usage_metadata
        metadata = {**(choice.generation_info or {}), **message.response_metadata}
        # LangChain sets total_cost to 0 in a reply from its own cache.
        if usage and usage.get("total_cost") == 0:
            call.discard()
            return
        # Merging chunks concatenates a name that each of them repeats.
        if not open_call.is_streamed:
            _read_metadata(call, metadata)
        if usage:
            open_call.set_usage(usage)
        call.is_complete = not open_call.was_closed_early(message, metadata)
        await call.charge()
        if not call.is_complete:
            raise ConnectionError(STREAM_ENDED_EARLY)

    async def on_llm_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        open_call = self._open_calls.pop(run_id, None)
        if open_call:
            await open_call.call.charge()

    async def charge_open_calls(self) -> None:
        """Charges what is known of the calls that were cancelled, for which LangChain may invoke no callback."""
        for open_call in list(self._open_calls.values()):
            await open_call.call.charge()


def _read_metadata(call: ModelCall, metadata: Mapping[str, Any]) -> None:
    call.set_model(metadata.get("model_name") or metadata.get("model"))
    call.set_price_variant(metadata.get("service_tier"))
    call.set_price_variant(try_get_path(metadata, "usage", "speed"))


def _read_anthropic_usage(call: ModelCall, usage: Mapping[str, Any]) -> None:
    cache_read, cache_write = usage.get("cache_read_input_tokens") or 0, usage.get("cache_creation_input_tokens") or 0
    cache_write_1h = try_get_path(usage, "cache_creation", "ephemeral_1h_input_tokens")
    total_input = (usage.get("input_tokens") or 0) + cache_read + cache_write
    call.usage = CallUsage(total_input, usage.get("output_tokens"), cache_read, cache_write, cache_write_1h)
    call.set_price_variant(usage.get("speed"))


def _convert_usage(usage: UsageMetadata) -> CallUsage:
    details: Mapping[str, Any] = usage.get("input_token_details") or {}

    def sum_details(*suffixes: str) -> int:
        # ChatOpenAI prefixes a key with the service tier, as in priority_cache_read.
        return sum(count or 0 for key, count in details.items() if key.endswith(suffixes))

    # ChatAnthropic may report cache writes only by their lifetime.
    cache_write = max(sum_details("cache_creation"), sum_details("ephemeral_5m_input_tokens", "ephemeral_1h_input_tokens"))
    cache_write_1h = sum_details("ephemeral_1h_input_tokens")
    return CallUsage(usage["input_tokens"], usage["output_tokens"], sum_details("cache_read"), cache_write, cache_write_1h)


def _wrap_anthropic_chunk_builder(build_chunk: Callable[..., Any]) -> Callable[..., Any]:
    """ChatAnthropic drops the usage of message_start, which alone has the cache lifetimes and the input of an interrupted stream."""

    @wraps(build_chunk)
    def build_chunk_with_usage(model: BaseChatModel, event: object, /, *args: Any, **kwargs: Any) -> Any:
        result = build_chunk(model, event, *args, **kwargs)
        chunk = result[0] if isinstance(result, tuple) else result
        usage = try_get_path(event, "message", "usage")
        if active_meter.get() and isinstance(chunk, AIMessage) and try_get_member(usage, "model_dump"):
            chunk.response_metadata[START_USAGE_KEY] = usage.model_dump()
        return result

    return build_chunk_with_usage


def instrument_models() -> None:
    instrument_subclasses(BaseChatModel, {"_make_message_chunk_from_anthropic_event": _wrap_anthropic_chunk_builder})
