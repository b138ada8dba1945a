"""Builds the wheels, the npm client package, and the per-platform npm binary packages."""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from .targets import DIST, ROOT, TARGETS, TOOLS_VENV, Target, install_tool, run_command

LAUNCHER_SCRIPT = "#!/usr/bin/env node\nimport '../clients/ts/dist/node/launcher.js'\n"


def pack_wheel(target: Target | None, binary: Path) -> Path:
    env = {"GOAL_SIDECAR_WHEEL_BINARY": str(binary)}
    if target:
        env["GOAL_SIDECAR_WHEEL_PLATFORM"] = target.wheel_platform
    with tempfile.TemporaryDirectory() as directory:
        run_command(
            sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", directory, "clients/python/", cwd=ROOT, **env
        )
        wheel = next(Path(directory).iterdir())
        return Path(shutil.move(wheel, DIST / wheel.name))


def check_wheels(wheels: list[Path]) -> None:
    install_tool("twine>=6.1")
    run_command(TOOLS_VENV / "bin/python", "-m", "twine", "check", "--strict", *wheels)


def read_source_manifest() -> dict[str, Any]:
    manifest: dict[str, Any] = json.loads((ROOT / "package.json").read_text())
    return manifest


def pack_npm(package: Path, manifest: dict[str, Any]) -> None:
    (package / "package.json").write_text(json.dumps(manifest, indent=2))
    shutil.copy(ROOT / "LICENSE", package)
    run_command("npm", "pack", "--silent", "--pack-destination", DIST, cwd=package)


def pack_client() -> None:
    """Packs the package that users install. npm selects the optional dependency whose os and cpu match."""
    if not (ROOT / "node_modules/typescript").exists():
        run_command("npm", "ci", "--ignore-scripts")
    manifest = read_source_manifest()
    del manifest["devDependencies"]
    manifest["scripts"] = {"postinstall": "node clients/ts/dist/node/install.js"}
    manifest["bin"] = {"goal-sidecar": "bin/goal-sidecar.js"}
    manifest["optionalDependencies"] |= {f"goal-sidecar-{name}": manifest["version"] for name in TARGETS}
    with tempfile.TemporaryDirectory() as directory:
        package = Path(directory)
        run_command("npm", "exec", "--", "tsc", "-p", "clients/ts", "--outDir", package / "clients/ts/dist")
        (package / "bin").mkdir()
        (package / "bin/goal-sidecar.js").write_text(LAUNCHER_SCRIPT)
        shutil.copy(ROOT / "README.md", package)
        pack_npm(package, manifest)


def pack_binary(name: str, binary: Path) -> None:
    if name == "native":
        name = subprocess.check_output(["node", "-p", "`${process.platform}-${process.arch}`"], text=True).strip()
    system, cpu = name.split("-")
    source = read_source_manifest()
    manifest = {
        "name": f"goal-sidecar-{name}",
        "version": source["version"],
        "description": f"The goal-sidecar binary for {name}. Install goal-sidecar, which depends on this.",
        "license": source["license"],
        "os": [system],
        "cpu": [cpu],
        # Yarn would otherwise keep the binary in a zip file, where it cannot be run.
        "preferUnplugged": True,
    }
    with tempfile.TemporaryDirectory() as directory:
        package = Path(directory)
        (package / "bin").mkdir()
        shutil.copy(binary, package / "bin")
        pack_npm(package, manifest)
