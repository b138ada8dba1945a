"""Serializes an exception as a HostError. The sidecar, not this module, classifies it as transient or permanent."""

from __future__ import annotations

import errno
from contextlib import suppress
from typing import Any

from ._values import omit_none, sanitize_text, try_get_member, try_get_path

# These bound the size of a HostError for any exception.
MAX_CHAINED_ERRORS = 50
MAX_NAME_LENGTH = 128


def describe_error(error: BaseException) -> dict[str, Any]:
    """Returns a HostError in wire format. The status and each header come from the outermost exception that has them."""
    host_error: dict[str, Any] = {"message": _format_message(error)}
    names: list[str] = []
    for current in _flatten_error_chain(error):
        names += _collect_names(current)
        # In botocore, `response` is a dictionary.
        for source in (current, try_get_member(current, "response"), try_get_path(current, "response", "ResponseMetadata")):
            host_error = omit_none(status=_get_http_status(source)) | _get_retry_headers(source) | host_error
    host_error["names"] = list(dict.fromkeys(names))
    return host_error


def _format_message(error: BaseException) -> str | None:
    try:
        return sanitize_text(f"{type(error).__name__}: {error}")
    except Exception:
        return type(error).__name__


def _flatten_error_chain(error: BaseException) -> list[BaseException]:
    errors = [error]
    for current in errors:
        group = try_get_member(current, "exceptions")
        members = group if isinstance(group, tuple | list) else ()
        context = None if current.__suppress_context__ else current.__context__
        for inner in (*members, current.__cause__, context):
            if isinstance(inner, BaseException) and len(errors) < MAX_CHAINED_ERRORS and not any(inner is seen for seen in errors):
                errors.append(inner)
    return errors


def _get_http_status(source: object) -> int | None:
    statuses = [try_get_member(source, name) for name in ("status", "status_code", "HTTPStatusCode")]
    # In Google's SDK, `status` is a name and `code` is the HTTP status. Other libraries use it for unrelated numbers.
    if isinstance(try_get_member(source, "status"), str):
        statuses.append(try_get_member(source, "code"))
    for status in statuses:
        if isinstance(status, int) and 100 <= status < 600:
            return int(status)
    return None


def _get_retry_headers(source: object) -> dict[str, Any]:
    headers: dict[str, str | None] = {}
    # Most errors have no `headers` attribute, and some have one that is not a mapping.
    with suppress(Exception):
        for name, value in (try_get_member(source, "headers") or try_get_member(source, "HTTPHeaders")).items():
            headers[(sanitize_text(name) or "").lower()] = _truncate_name(str(value) if isinstance(value, int | float) else value)
    should_retry = {"true": True, "false": False}.get(headers.get("x-should-retry") or "")
    return omit_none(retryAfter=headers.get("retry-after"), retryAfterMs=headers.get("retry-after-ms"), shouldRetry=should_retry)


def _collect_names(error: BaseException) -> list[str]:
    names: list[object] = [
        error_class.__name__ for error_class in type(error).__mro__ if error_class not in (Exception, BaseException, object)
    ]
    names += [try_get_member(error, "code"), _get_errno_name(error), try_get_member(error, "type")]
    names += [try_get_member(error, "status"), try_get_path(error, "response", "Error", "Code")]
    # In some SDKs `body` is the provider's whole response, and in others only its error object.
    body = try_get_member(error, "body")
    for provider_error in (try_get_member(body, "error"), body):
        names += [try_get_member(provider_error, key) for key in ("type", "code", "status")]
    return [name for name in map(_truncate_name, names) if name]


def _get_errno_name(error: BaseException) -> str | None:
    import socket

    error_number = try_get_member(error, "errno")
    if isinstance(error, socket.gaierror):
        # getaddrinfo errors use EAI_* codes instead of errno values.
        return next((name for name, value in vars(socket).items() if name.startswith("EAI_") and value == error_number), None)
    return errno.errorcode.get(error_number) if isinstance(error_number, int) else None


def _truncate_name(value: object) -> str | None:
    sanitized = sanitize_text(value)
    return sanitized and sanitized[:MAX_NAME_LENGTH]
