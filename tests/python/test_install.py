"""Tests each installation method, installing from a copy of the project and running outside it."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tarfile
import zipfile

import pytest
from support import copy_project

NODE_SCRIPT = """
import { GoalSidecar } from 'goal-sidecar'
const first = await GoalSidecar.spawn({ db: 'goals.db' })
await first.session('s').create({ objective: 'Ship it', maxGoalRounds: 2 })
await first.session('s').startRound()
await first.close()
const session = (await GoalSidecar.spawn({ db: 'goals.db' })).session('s')
await session.resume((await session.startRound()).goal)
console.log((await session.run(() => {})).goal.blockedReason.code)
"""
PYTHON_SCRIPT = """
import asyncio
from goal_sidecar import AsyncGoalSidecar, GoalSidecar
with GoalSidecar(db="goals.db") as goals:
    goals.session("s").create("Ship it", max_goal_rounds=2)
    goals.session("s").start_round()
async def main():
    async with AsyncGoalSidecar(db="goals.db") as goals:
        session = goals.session("s")
        await session.resume((await session.start_round()).goal)
        print((await session.run(lambda round: asyncio.sleep(0))).goal.blocked_reason.code)
asyncio.run(main())
"""


def run_command(*command, cwd, **env):
    environment = {key: value for key, value in os.environ.items() if not key.startswith(("GOAL_SIDECAR", "PYTHONPATH"))} | env
    return subprocess.run(command, cwd=cwd, env=environment, check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    copy = tmp_path_factory.mktemp("repository")
    copy_project(copy)
    run_command("sh", "-c", "git init -q && git add -A && git -c user.name=test -c user.email=test@localhost commit -qm copy", cwd=copy)
    return copy


@pytest.fixture(scope="module")
def dist(repository):
    run_command(sys.executable, "scripts/release", "native", cwd=repository)
    return repository / "dist"


@pytest.fixture
def path_without_go(tmp_path_factory):
    directory = tmp_path_factory.mktemp("path")
    for program in ("node", "npm", "sh"):
        (directory / program).symlink_to(os.path.realpath(shutil.which(program)))
    return str(directory)


def find_client_tarball(dist):
    return next(dist.glob("goal-sidecar-[0-9]*.tgz"))


def install_released(tarballs, directory, *flags, **env):
    """Installs offline, so that npm does not query a registry for the other platforms' packages."""
    (directory / "package.json").write_text('{"type": "module"}')
    run_command("npm", "install", "--offline", "--no-audit", *flags, *tarballs, cwd=directory, **env)
    return directory / "node_modules/.bin/goal-sidecar"


@pytest.fixture(scope="module", params=["binary", "launcher"])
def installed_command(request, dist, tmp_path_factory):
    """The released package's command, with and without its install script."""
    flags = ["--ignore-scripts"] if request.param == "launcher" else []
    path = install_released(dist.glob("*.tgz"), tmp_path_factory.mktemp("npm"), *flags)
    assert path.read_bytes().startswith(b"#!") == (request.param == "launcher")
    return path


def test_installed_command_propagates_exit_status(installed_command):
    assert subprocess.run([installed_command, "--no-such-flag"], capture_output=True).returncode == 2


@pytest.mark.parametrize(("signal_number", "status"), [(signal.SIGTERM, 0), (signal.SIGINT, 0), (signal.SIGKILL, -signal.SIGKILL)])
def test_installed_command_stops_sidecar_on_signal(installed_command, signal_number, status, tmp_path):
    # stdin stays open throughout, because closing it would also stop the sidecar.
    read_fd, write_fd = os.pipe()
    with open(write_fd, "w") as requests:
        process = subprocess.Popen([installed_command, "--db", tmp_path / "goals.db"], stdin=read_fd, stdout=subprocess.PIPE)
        os.close(read_fd)
        print('{"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {}}', file=requests, flush=True)
        assert "result" in json.loads(process.stdout.readline())
        process.send_signal(signal_number)
        # This returns only when no process holds the output open.
        process.communicate(timeout=30)
    assert process.returncode == status


def test_missing_platform_package_is_reported(dist, path_without_go, tmp_path):
    command = install_released([find_client_tarball(dist)], tmp_path)
    for program in ([command, "--version"], ["node", "--input-type=module", "-e", NODE_SCRIPT]):
        result = subprocess.run(program, cwd=tmp_path, env={"PATH": path_without_go}, capture_output=True, text=True)
        assert result.returncode == 1
        assert "the optional dependency that contains the binary, is not installed" in result.stderr


def test_npm_package_preserves_manifest_and_depends_on_binary(repository, dist):
    def read_manifest(path):
        with tarfile.open(path) as tarball:
            return json.load(tarball.extractfile("package/package.json"))

    source, client = json.loads((repository / "package.json").read_text()), read_manifest(find_client_tarball(dist))
    binary = read_manifest(next(dist.glob("goal-sidecar-linux-*.tgz")))
    assert client["optionalDependencies"].items() >= {**source["optionalDependencies"], binary["name"]: binary["version"]}.items()
    for field in source.keys() - {"bin", "scripts", "devDependencies", "optionalDependencies"}:
        assert client[field] == source[field]


def test_wheel_includes_licence(repository, dist):
    with zipfile.ZipFile(next(dist.glob("*.whl"))) as wheel:
        licence = next(name for name in wheel.namelist() if name.endswith(".dist-info/licenses/LICENSE"))
        assert wheel.read(licence) == (repository / "LICENSE").read_bytes()


@pytest.mark.parametrize("source", ["tarball", "git", "path"])
def test_npm_install_provides_client_and_command(source, repository, dist, path_without_go, tmp_path):
    (tmp_path / "package.json").write_text('{"type": "module"}')
    if source == "git":
        run_command("npm", "install", f"git+file://{repository}", cwd=tmp_path)
    elif source == "path":
        shutil.rmtree(repository / "node_modules")
        run_command("npm", "install", repository, cwd=tmp_path)
    else:
        install_released(dist.glob("*.tgz"), tmp_path, PATH=path_without_go)
    assert run_command("node", "--input-type=module", "-e", NODE_SCRIPT, cwd=tmp_path, PATH=path_without_go) == "round-limit\n"
    assert "2 of 2" in run_command("node_modules/.bin/goal-sidecar", "show", "s", "--db", "goals.db", cwd=tmp_path)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_pip_install_provides_client_and_command(source, repository, dist, path_without_go, tmp_path):
    run_command(sys.executable, "-m", "venv", "env", cwd=tmp_path)
    if source == "git":
        run_command("env/bin/pip", "install", f"git+file://{repository}#subdirectory=clients/python", cwd=tmp_path)
    else:
        run_command("env/bin/pip", "install", "--no-index", next(dist.glob("*.whl")), cwd=tmp_path, PATH=path_without_go)
    assert run_command("env/bin/python", "-c", PYTHON_SCRIPT, cwd=tmp_path, PATH=path_without_go) == "round-limit\n"
    assert "2 of 2" in run_command("env/bin/goal-sidecar", "show", "s", "--db", "goals.db", cwd=tmp_path)
    assert list(tmp_path.glob("env/lib/*/site-packages/goal_sidecar/py.typed"))


def test_packages_exclude_tests(dist):
    with tarfile.open(find_client_tarball(dist)) as tarball, zipfile.ZipFile(next(dist.glob("*.whl"))) as wheel:
        names = tarball.getnames() + wheel.namelist()
    assert {"package/clients/ts/dist/index.js", "goal_sidecar/__init__.py"} <= set(names)
    assert [name for name in names if "test" in name] == []


def test_go_install_provides_binary_for_python_client(repository, tmp_path):
    run_command("go", "install", "./cmd/goal-sidecar", cwd=repository, GOBIN=str(tmp_path))
    env = {"PYTHONPATH": str(repository / "clients/python/src"), "PATH": str(tmp_path)}
    assert run_command(sys.executable, "-c", PYTHON_SCRIPT, cwd=tmp_path, **env) == "round-limit\n"
