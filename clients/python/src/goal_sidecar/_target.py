"""Connection targets: a child process to spawn, or a socket to connect to."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from .errors import SidecarConnectionError

if TYPE_CHECKING:
    from ssl import SSLContext

StrPath = str | os.PathLike[str]

_BINARY_NAME = "goal-sidecar.exe" if os.name == "nt" else "goal-sidecar"


def find_binary(option: StrPath | None, env: Mapping[str, str]) -> str:
    """Returns the binary's path. An invalid `option` or GOAL_SIDECAR_BIN is an error, with no fallback to another binary."""
    from_env = env.get("GOAL_SIDECAR_BIN") or None
    explicit_path = from_env if option is None else os.fspath(option)
    site_packages = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    # pip's script directories: relative to the package for --target, a prefix and Windows, then this interpreter's own.
    script_directories = [
        os.path.join(site_packages, relative_path) for relative_path in ("bin", "../../../bin", "../../Scripts", "../Scripts")
    ] + [sysconfig.get_path("scripts")]
    bundled = list(dict.fromkeys(os.path.normpath(os.path.join(directory, _BINARY_NAME)) for directory in script_directories))
    path = env.get("PATH", "")
    candidates = [*bundled, shutil.which(_BINARY_NAME, path=path)] if explicit_path is None else [explicit_path]
    for candidate in candidates:
        if candidate and os.path.isfile(candidate) and os.access(candidate, os.X_OK):
            return os.path.abspath(candidate)
    raise SidecarConnectionError(
        "the goal-sidecar binary was not found. Lookup order (the first configured path is final):\n"
        f"  the binary option: {option or 'not set'}\n"
        f"  GOAL_SIDECAR_BIN: {env.get('GOAL_SIDECAR_BIN') or 'not set'}\n"
        f"  bundled: {', '.join(bundled)}\n"
        f"  PATH: {path or 'empty'}"
    )


@dataclass(repr=False)
class ChildProcess:
    argv: list[str]
    popen_options: dict[str, Any]


def build_child_target(
    db: StrPath | None,
    default_max_goal_rounds: int | None,
    binary: StrPath | None,
    command: Sequence[str] | None,
    env: Mapping[str, str] | None,
) -> ChildProcess:
    """Captures the command, working directory and environment now, so that a respawn opens the same database."""
    if isinstance(command, str) or (command is not None and not command):
        raise TypeError("command must be a list: the program, then its arguments")
    environment = {**os.environ, **(env or {})}
    argv = list(command or [find_binary(binary, environment)])
    # Other users can read a process's arguments, and a URL may hold a password.
    if isinstance(db, str) and "://" in db and not command:
        environment["GOAL_SIDECAR_DB"] = db
    elif db is not None:
        argv += ["--db", os.fspath(db)]
    if default_max_goal_rounds is not None:
        argv += ["--default-max-goal-rounds", str(default_max_goal_rounds)]
    options: dict[str, Any] = {"cwd": os.getcwd(), "env": environment, **dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)}
    # In its own process group the child does not receive the terminal's SIGINT, so the host can still pause a goal.
    # The child exits when its stdin closes.
    if sys.platform == "win32":
        options["creationflags"] = subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW
    else:
        options["start_new_session"] = True
    return ChildProcess(argv, options)


@dataclass
class UnixSocket:
    path: str


@dataclass
class WebSocket:
    url: str
    connect_options: dict[str, Any] = field(repr=False)


def build_remote_target(url: str, token: str | None, ssl: SSLContext | None, timeout: float) -> UnixSocket | WebSocket:
    """Parses `url`, and rejects one that would expose the authentication token."""
    import importlib.util
    import re
    from urllib.parse import urlsplit

    if url.startswith("unix:"):
        return UnixSocket(os.path.abspath(url.removeprefix("unix:").removeprefix("//")))
    url_parts = urlsplit(url)
    if url_parts.scheme not in ("ws", "wss"):
        raise SidecarConnectionError("the URL must be ws://, wss:// or unix:PATH")
    if "@" in url_parts.netloc or url_parts.query:
        raise SidecarConnectionError("the URL must not contain credentials or a query: use the token option")
    if url_parts.scheme == "ws" and not re.fullmatch(r"localhost|127(\.\d+){3}|::1", url_parts.hostname or ""):
        raise SidecarConnectionError("a non-loopback host requires TLS to protect the token: use wss://")
    if not importlib.util.find_spec("websockets"):
        raise SidecarConnectionError("WebSocket needs the websockets package: pip install 'websockets>=15', or this package's ws extra")
    token = os.environ.get("GOAL_SIDECAR_TOKEN") if token is None else token
    options: dict[str, Any] = {"additional_headers": {"Authorization": f"Bearer {token}"} if token else {}, "open_timeout": timeout}
    options.update(max_size=None, compression=None, ping_timeout=120)
    if url_parts.scheme == "ws":
        options["proxy"] = None  # A proxy would see the token.
    elif ssl:
        options["ssl"] = ssl
    return WebSocket(url, options)


Target = ChildProcess | UnixSocket | WebSocket
