import socket

import pytest

from guardian import GuardianError
from guardian.workflows.comparison.gate import gate

pytestmark = pytest.mark.usefixtures("sandbox")


def run_gate(project, script, permissions="", command='["sh", "bench.sh"]', **options):
    """Gate a benchmark that fails at the first false line of `script`."""
    config = f"[benchmark]\ncommand = {command}\nharness = []\n[sandbox]\n{permissions}"
    project.commit({"guardian.toml": config, "bench.sh": f"set -ex\n{script}\necho METRIC a_ms=1"})
    return gate(**options)


@pytest.mark.parametrize("directory", ["/tmp", "/dev/shm", "/var/tmp", "$HOME"])
def test_temporary_files_do_not_persist_between_launches(project, directory):
    assert run_gate(project, f"test ! -e {directory}/cache; touch {directory}/cache").exit_code == 0


def test_credentials_and_lake_are_hidden_but_toolchains_are_mounted(project, tmp_path, monkeypatch):
    home = tmp_path / "home"
    for name in (".ssh/id", ".cargo/credentials.toml", ".cargo/bin/tool", "data/input"):
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text("dummy")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("API_TOKEN", "dummy")
    script = """
        test ! -e ~/.ssh/id; test ! -e ~/.cargo/credentials.toml; test -z "$API_TOKEN"
        test -z "$(ls -A ~/data/lake)"; test -e ~/.cargo/bin/tool; test -e ~/data/input
        test ! -w ~/data/input; test ! -w .git; git log -1
    """
    assert run_gate(project, script, lake=home / "data/lake").change.sandboxed


def test_paths_and_variables_can_be_permitted(project, tmp_path, monkeypatch):
    (tmp_path / "out").mkdir()
    project.write({".gitignore": "data", "data/big": "1"})
    monkeypatch.setenv("SIZE", "3")
    permissions = f'read = ["data"]\nwrite = ["{tmp_path}/out"]\nenv = ["SIZE"]'
    assert (
        run_gate(project, f"test -s data/big; echo $SIZE > {tmp_path}/out/n", permissions).exit_code
        == 0
    )
    assert (tmp_path / "out/n").read_text() == "3\n"


def test_network_requires_permission(project):
    with socket.create_server(("127.0.0.1", 0)) as server:
        script = f"bash -c ': < /dev/tcp/127.0.0.1/{server.getsockname()[1]}'"
        with pytest.raises(GuardianError, match="refused"):
            run_gate(project, script)
        assert run_gate(project, script, "network = true").exit_code == 0
