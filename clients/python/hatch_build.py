"""Hatch build hook that bundles the goal-sidecar binary in the wheel as a script."""

import os
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class BinaryHook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        repository = Path(self.root).resolve().parents[1]
        self.temp_directory = tempfile.mkdtemp()
        # scripts/release cross-compiles the binary and passes its path in GOAL_SIDECAR_WHEEL_BINARY.
        binary = os.environ.get("GOAL_SIDECAR_WHEEL_BINARY") or build_binary(repository, Path(self.temp_directory))
        host_platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
        build_data["tag"] = "py3-none-" + os.environ.get("GOAL_SIDECAR_WHEEL_PLATFORM", host_platform)
        build_data["pure_python"] = False
        build_data["shared_scripts"] = {str(binary): Path(binary).name}

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        shutil.rmtree(self.temp_directory)


def build_binary(repository: Path, output_directory: Path) -> Path:
    if not shutil.which("go") or not (repository / "go.mod").exists():
        raise RuntimeError("Building goal-sidecar from source needs the whole repository, Go 1.26 or later and a C compiler.")
    binary = output_directory / ("goal-sidecar.exe" if os.name == "nt" else "goal-sidecar")
    command = ["go", "build", "-ldflags=-s -w", "-o", str(binary), "./cmd/goal-sidecar"]
    subprocess.run(command, cwd=repository, env={**os.environ, "CGO_ENABLED": "1"}, check=True)
    return binary
