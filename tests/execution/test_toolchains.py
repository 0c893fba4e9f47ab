import os
from pathlib import Path

import pytest

from guardian.config.benchmark import Benchmark
from guardian.execution.sandbox import Sandbox
from guardian.execution.toolchains import (
    build_go_test_command,
    filter_environment,
    get_implicit_setup_command,
    prepare_writable_caches,
)


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in ("CARGO_HOME", "NVM_DIR", "GOPATH", "GOMODCACHE"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path / "home"


@pytest.mark.parametrize("cargo", [".cargo", "tools/cargo"])
def test_toolchains_are_mounted_without_their_credentials(home, sandbox, monkeypatch, cargo):
    mounted = {
        f"{cargo}/bin/cargo": "",
        f"{cargo}/registry/cache/a.crate": "",
        f"{cargo}/config.toml": '[source.crates-io]\nreplace-with = "mirror"',
        ".nvm/versions/node/v22/bin/node": "",
        ".nvm/versions/node/v22/include/node.h": "",
        ".pyenv/shims/python": "",
        ".local/share/uv/python/3.13/bin/python": "",
        ".cache/go-build/00/entry": "",
    }
    hidden = {
        f"{cargo}/credentials.toml": "dummy",
        ".nvm/versions/node/v22/etc/npmrc": "dummy",
        ".local/share/uv/credentials/credentials.toml": "dummy",
        ".config/go/env": "GOPROXY=https://user:dummy@mirror.invalid",
        ".npmrc": "//mirror.invalid/:_authToken=dummy",
    }
    for name, text in (mounted | hidden).items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text)
    monkeypatch.setenv("CARGO_HOME", str(home / cargo))
    monkeypatch.setenv("PATH", f"{home}/.nvm/versions/node/v22/bin:{os.environ['PATH']}")
    with Sandbox().create_launcher() as launcher:
        result = launcher.run(["find", "-type", "f"], home, filter_environment((), False), 60)
    assert set(result.stdout.decode().split()) == {f"./{name}" for name in mounted}


def test_download_caches_are_created_for_go_project(home, tmp_path):
    assert not any(
        path.exists() for path in prepare_writable_caches(home, tmp_path, downloads=True)
    )
    (tmp_path / "go.mod").touch()
    assert home / "go/pkg/mod" in prepare_writable_caches(home, tmp_path, downloads=True)
    assert home / "go/pkg/mod" not in prepare_writable_caches(home, tmp_path, downloads=False)
    assert (home / "go/pkg/mod").is_dir() and not (home / ".cargo").exists()


@pytest.mark.parametrize(
    ("runner", "command", "expected"),
    [
        ("command", "go test -bench .", "go test -exec true -count=1 -bench ."),
        ("go", "go test -bench .", "go mod download"),
        ("command", "cargo +nightly bench -- x", "cargo +nightly bench --no-run -- x"),
        ("pytest-benchmark", "uv run --group b pytest -k x", "uv run --group b python -c "),
        ("command", "npm test", ""),
    ],
)
def test_implicit_setup_command(runner, command, expected):
    benchmark = Benchmark(runner=runner, command=command.split(), harness=[])
    assert " ".join(get_implicit_setup_command(benchmark, Path()) or []) == expected


def test_go_directory_flag_stays_first():
    assert build_go_test_command(["go", "test", "-C", "sub", "."], "x")[2:5] == [
        "-C",
        "sub",
        "-exec",
    ]
