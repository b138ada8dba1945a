"""The release targets, and how the binary is built for each."""

import functools
import os
import subprocess
import venv
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
DIST = Path(os.environ.get("DIST", ROOT / "dist")).resolve()
TOOLS_VENV = ROOT / ".cache/release"


class Target(NamedTuple):
    goos: str
    goarch: str
    zig_target: str
    wheel_platform: str


# Each name is Node's platform and architecture. A Linux binary is static, so one wheel serves both glibc and musl.
TARGETS = {
    "linux-x64": Target("linux", "amd64", "x86_64-linux-musl", "manylinux_2_17_x86_64.musllinux_1_1_x86_64"),
    "linux-arm64": Target("linux", "arm64", "aarch64-linux-musl", "manylinux_2_17_aarch64.musllinux_1_1_aarch64"),
    "win32-x64": Target("windows", "amd64", "x86_64-windows-gnu", "win_amd64"),
    # zig cannot link Apple's frameworks, so these use Apple's compiler.
    "darwin-x64": Target("darwin", "amd64", "", "macosx_12_0_x86_64"),
    "darwin-arm64": Target("darwin", "arm64", "", "macosx_12_0_arm64"),
}


def run_command(*command: str | Path, cwd: Path = ROOT, **env: str) -> None:
    subprocess.run(command, cwd=cwd, env={**os.environ, **env}, check=True)


def install_tool(requirement: str) -> None:
    python = TOOLS_VENV / "bin/python"
    if not python.exists():
        venv.create(TOOLS_VENV, with_pip=True)
    run_command(python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", requirement)


@functools.cache
def install_zig() -> Path:
    install_tool("ziglang==0.15.*")
    return next(TOOLS_VENV.glob("lib/*/site-packages/ziglang/zig"))


def build_binary(target: Target | None, output_directory: Path) -> Path:
    """Builds a stripped binary into `output_directory`, which must be empty. If `target` is None, builds for this machine."""
    env = {"CGO_ENABLED": "1"}
    flags = []
    tags = []
    link_flags = "-s -w"
    if target:
        env.update(GOOS=target.goos, GOARCH=target.goarch, MACOSX_DEPLOYMENT_TARGET="12.0")
        flags.append("-trimpath")
    if target and target.zig_target:
        env.update(CC=f"'{install_zig()}' cc -target {target.zig_target}", CGO_CFLAGS="-O2")
        tags.append("sqlite_omit_load_extension")
    if target and target.goos == "linux":
        # A static binary cannot load shared libraries, so use Go's own host and user lookups.
        tags += ["netgo", "osusergo"]
        # zig strips only if -s comes last, after the -g that cgo passes.
        link_flags += " -linkmode=external '-extldflags=-static -s'"
    flags += [f"-tags={','.join(tags)}", f"-ldflags={link_flags}"]
    run_command("go", "build", *flags, "-o", f"{output_directory}/", "./cmd/goal-sidecar", cwd=ROOT, **env)
    return next(output_directory.iterdir())
