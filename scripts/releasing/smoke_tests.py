"""Smoke tests a wheel's binary for its platform: in a chroot with no C library, under qemu, or under wine."""

import json
import os
import platform
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .targets import ROOT, TARGETS, install_zig, run_command

# proot runs the binary's subprocesses under qemu too, which would otherwise require changing the system's binfmt_misc.
REQUIRED_TOOLS = {"linux-x64": ["unshare"], "linux-arm64": ["proot", "qemu-aarch64"], "win32-x64": ["wine", "wineserver"]}
TIMEOUT_SECONDS = 180
CHROOT_SCRIPT = 'mkdir -p proc dev tmp && mount --rbind /proc proc && mount --rbind /dev dev && exec unshare --root=. /goal-sidecar "$@"'

# Go reads random numbers from ProcessPrng in bcryptprimitives.dll, which wine 8 lacks.
PROCESS_PRNG_SOURCE = """
unsigned char SystemFunction036(void *, unsigned long);
__declspec(dllexport) int ProcessPrng(void *data, unsigned long long size) { return SystemFunction036(data, size); }
int _DllMainCRTStartup(void *library, unsigned long reason, void *reserved) { return 1; }
"""


@dataclass
class TargetEnvironment:
    """A directory that contains the binary and the agent, and the commands that run them."""

    directory: Path
    sidecar: Sequence[str | Path]
    agent: str
    env: dict[str, str]
    # `home` is the host path of the target's home directory. `database` is the --db value, a file in that directory.
    home: Path
    database: str = "~/goals.db"
    has_shell: bool = True

    def start_sidecar(self, *args: str) -> subprocess.Popen[str]:
        command = [*self.sidecar, "--db", self.database, *args]
        env = {"PATH": os.environ["PATH"], **self.env}
        return subprocess.Popen(command, cwd=self.directory, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8")

    def run_sidecar(self, *args: str, stdin: str = "") -> str:
        with self.start_sidecar(*args) as process:
            try:
                output, _ = process.communicate(stdin, timeout=TIMEOUT_SECONDS)
            finally:
                process.kill()
        require(process.returncode == 0, f"goal-sidecar {' '.join(args)} exited with status {process.returncode}:\n{output}")
        return output

    def get_goal(self, session: str) -> Any:
        return json.loads(self.run_sidecar("show", session, "--json"))["goal"]


def require(condition: bool, message: str) -> None:
    if not condition:
        sys.exit(f"The smoke test failed: {message}")


def check_tools(names: list[str]) -> None:
    """Exits before the slow builds if a smoke test for one of the targets in `names` could not run."""
    if names and (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        sys.exit("The smoke tests require Linux x64. Pass --no-trials to build without them.")
    if missing := sorted({tool for name in names for tool in REQUIRED_TOOLS[name] if not shutil.which(tool)}):
        sys.exit(
            f"The smoke tests require {', '.join(missing)}. On Debian: apt-get install proot qemu-user wine wine64. Or pass --no-trials."
        )


def smoke_test_wheel(name: str, wheel: Path) -> None:
    with tempfile.TemporaryDirectory() as temp_directory, zipfile.ZipFile(wheel) as archive:
        directory = Path(temp_directory)
        member = next(member for member in archive.namelist() if ".data/scripts/" in member)
        binary = directory / Path(member).name
        binary.write_bytes(archive.read(member))
        binary.chmod(0o755)
        target = TARGETS[name]
        build_agent = ["go", "build", "-trimpath", "-o", f"{directory}/", "./scripts/releasing/agent"]
        run_command(*build_agent, cwd=ROOT, CGO_ENABLED="0", GOOS=target.goos, GOARCH=target.goarch)
        if name == "linux-x64":
            empty_root: list[str | Path] = ["unshare", "--map-root-user", "--mount", "sh", "-c", CHROOT_SCRIPT, "sh"]
            run_smoke_test(TargetEnvironment(directory, empty_root, "/agent", {"HOME": "/home"}, directory / "home", has_shell=False))
        elif name == "linux-arm64":
            run_smoke_test(
                TargetEnvironment(
                    directory, ["proot", "-q", "qemu-aarch64", binary], "./agent", {"HOME": str(directory / "home")}, directory / "home"
                )
            )
        else:
            run_smoke_test_under_wine(binary)


def run_smoke_test_under_wine(binary: Path) -> None:
    directory = binary.parent
    env = {"WINEPREFIX": str(directory / "wine"), "WINEDEBUG": "-all", "HOME": str(directory)}
    try:
        run_command("wine", "wineboot", "--init", cwd=directory, **env)
        library = directory / "wine/drive_c/windows/system32/bcryptprimitives.dll"
        if not library.exists():
            (directory / "prng.c").write_text(PROCESS_PRNG_SOURCE)
            flags = ["-target", "x86_64-windows-gnu", "-O2", "-shared", "-nostdlib", "-fno-stack-protector"]
            run_command(install_zig(), "cc", *flags, "prng.c", "-ladvapi32", "-o", library, cwd=directory)
        home = next(user for user in (directory / "wine/drive_c/users").iterdir() if user.name != "Public")
        run_smoke_test(TargetEnvironment(directory, ["wine", binary], r".\agent.exe", env, home, database=r"~\goals.db"))
    finally:
        # This stops only the server of this prefix.
        subprocess.run(["wineserver", "--kill"], env=os.environ | env, check=False)


def run_smoke_test(environment: TargetEnvironment) -> None:
    check_stdio(environment)
    require((environment.home / "goals.db").exists(), f"{environment.database} is not in the home directory")
    environment.run_sidecar("backup", "backup.db")
    check_run_command(environment)
    check_acp_proxy(environment)
    environment.run_sidecar("restore", "backup.db", "--yes")
    require(environment.get_goal("trial")["phase"] == "active", "restore did not reset the goal's phase to active")
    environment.run_sidecar("verify")


def format_request(request_id: int, method: str, **params: Any) -> str:
    return json.dumps({"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}) + "\n"


def check_stdio(environment: TargetEnvironment) -> None:
    environment.run_sidecar(stdin=format_request(1, "goals.mutate", session="trial", operation="create", objective="Ship it ✓"))
    require(environment.get_goal("trial")["objective"] == "Ship it ✓", "a goal created over stdio was not stored")


def check_run_command(environment: TargetEnvironment) -> None:
    verify = ["--verify-on-claim", "--verify", "echo yes > verified"] if environment.has_shell else []
    environment.run_sidecar("run", "trial", "--take-over", "--no-checkpoints", *verify, "--", environment.agent)
    require(environment.get_goal("trial")["phase"] == "complete", "run did not complete the goal")
    require((environment.directory / "verified").exists() == environment.has_shell, "run did not run the verifier")


def check_acp_proxy(environment: TargetEnvironment) -> None:
    with environment.start_sidecar("acp", "--no-checkpoints", "--", environment.agent) as proxy:

        def call_proxy(request_id: int, method: str, **params: Any) -> Any:
            assert proxy.stdin and proxy.stdout
            proxy.stdin.write(format_request(request_id, method, **params))
            proxy.stdin.flush()
            reply: Any = next((message for message in map(json.loads, proxy.stdout) if message.get("id") == request_id), {})
            require("result" in reply, f"acp response to {method} has no result: {reply}")
            return reply["result"]

        call_proxy(1, "initialize", protocolVersion=1, clientCapabilities={})
        session = call_proxy(2, "session/new", cwd=".", mcpServers=[])["sessionId"]
        call_proxy(3, "session/prompt", sessionId=session, prompt=[{"type": "text", "text": "/goal Ship it again"}])
        proxy.communicate(timeout=TIMEOUT_SECONDS)
    sessions = environment.run_sidecar("list", "--json")
    require(sessions.count('"complete"') == 2, f"acp did not complete its goal: {sessions}")
