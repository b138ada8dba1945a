"""Tests how the client serializes, and the sidecar classifies, real errors from a local HTTP server."""

import socket
import threading
import urllib.request
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx2
import pytest
from pydantic_ai import ModelHTTPError
from support import BINARY

from goal_sidecar import GoalSidecar
from goal_sidecar._host_errors import describe_error


class ProviderHandler(BaseHTTPRequestHandler):
    """Responds with the status in the path, such as /429. The body of /200 is truncated."""

    def do_GET(self):
        self.send_response(int(self.path[1:]))
        self.send_header("RETRY-after", "7")
        self.send_header("Retry-After-Ms", "6500")
        self.send_header("Content-Length", "100" if self.path == "/200" else "2")
        self.end_headers()
        self.wfile.write(b"{}")

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def url():
    with HTTPServer(("127.0.0.1", 0), ProviderHandler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def get_with_httpx(url):
    httpx2.get(url, trust_env=False).raise_for_status()


def get_with_urllib(url):
    urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url).read()


def get_with_pydantic_ai(url):
    try:
        get_with_httpx(url)
    except httpx2.HTTPStatusError as error:
        raise ModelHTTPError(error.response.status_code, "model", error.response.json()) from error


def capture_error(function, *args):
    try:
        function(*args)
    except Exception as error:
        return error
    raise AssertionError("nothing was raised")


@pytest.mark.parametrize("send_request", [get_with_httpx, get_with_urllib, get_with_pydantic_ai])
def test_describe_error_extracts_status_and_retry_headers(url, send_request):
    host_error = describe_error(capture_error(send_request, f"{url}/429"))
    assert (host_error["status"], host_error["retryAfter"], host_error["retryAfterMs"]) == (429, "7", "6500")


@pytest.mark.parametrize("send_request", [get_with_httpx, get_with_urllib])
@pytest.mark.parametrize(("status", "code"), [(503, "provider-unavailable"), (200, "provider-unavailable"), (401, "turn-failed")])
def test_sidecar_classifies_transient_errors(db, url, send_request, status, code):
    with GoalSidecar(db, binary=BINARY) as goals:
        goals.session("s").create("x")
        try:
            goals.session("s").run(lambda round: send_request(f"{url}/{status}"), retry_for=0)
        except (httpx2.HTTPStatusError, urllib.error.HTTPError):
            assert code == "turn-failed"
        assert goals.session("s").get().blocked_reason.code == code


def test_describe_error_names_network_errors():
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{not_listening.getsockname()[1]}"
        assert "NetworkError" in describe_error(capture_error(get_with_httpx, url))["names"]
        assert "ECONNREFUSED" in describe_error(capture_error(get_with_urllib, url))["names"]
    assert "EAI_AGAIN" in describe_error(socket.gaierror(socket.EAI_AGAIN, "Try again"))["names"]


def test_describe_error_follows_groups_and_unsuppressed_contexts():
    inner = ModelHTTPError(200, "model", {"error": {"type": "overloaded_error"}})
    outer = RuntimeError("outer")
    outer.__context__ = ExceptionGroup("tasks", [ValueError(), inner])  # noqa: F821
    inner.__cause__ = outer
    assert "overloaded_error" in describe_error(outer)["names"]
    outer.__suppress_context__ = True
    assert describe_error(outer) == {"message": "RuntimeError: outer", "names": ["RuntimeError"]}


def test_describe_error_tolerates_attributes_that_raise():
    class MalformedError(Exception):
        status = "failed"
        headers = 3

        def __str__(self):
            raise ValueError

        @property
        def response(self):
            raise ValueError

    assert describe_error(MalformedError()) == {"message": "MalformedError", "names": ["MalformedError", "failed"]}
