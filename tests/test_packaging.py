"""The built wheel, away from the checkout. An editable install would hide what it lacks."""

import json
import os
import socket
import subprocess
import sys
import time
import urllib.request
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_wheel_runs_the_demo_and_the_dashboard(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site := tmp_path / "site")
    assert {path.name.partition("-")[0] for path in site.iterdir()} == {
        "guardian",
        "benchmark_guardian",
    }
    # Without `site`, the editable install's path file is not read.
    libraries = [entry for entry in sys.path if entry.endswith("site-packages")]
    env = os.environ | {"PYTHONPATH": os.pathsep.join([str(site), *libraries])}
    guardian = [sys.executable, "-S", "-m", "guardian"]

    real = tmp_path / "real"
    argv = [*guardian, "demo", "--no-dashboard", "--json"]
    process = subprocess.run(argv, env=env | {"GUARDIAN_LAKE": str(real)}, capture_output=True)
    assert process.returncode == 0, process.stderr.decode()
    demo = json.loads(process.stdout)
    assert demo["gate"]["metrics"][0]["verdict"] == "regressed"
    assert demo["repair"]["status"] == "verified"
    assert Path(demo["handoff"], "codex_fix_prompt.md").exists()
    assert not real.exists()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    argv = [*guardian, "dashboard", "--lake", demo["lake"], "--port", str(port)]
    with subprocess.Popen(argv, env=env) as server:
        try:
            while not responds_with_success(f"http://127.0.0.1:{port}/_stcore/health"):
                assert server.poll() is None
                time.sleep(0.2)
        finally:
            server.terminate()


def responds_with_success(url):
    try:
        return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url).status == 200
    except OSError:
        return False
