import json
import socket

import pytest
from fastapi.testclient import TestClient

import guardian
from guardian.dashboard.api import MAX_REQUEST_BYTES, app

BODY = {"baseline": {"latency_ms": 100, "work": 10}, "current": {"latency_ms": 130, "work": 5}}


@pytest.fixture
def client():
    return TestClient(app, base_url="http://127.0.0.1")


def test_response_equals_library_result_and_nothing_is_stored(client, tmp_path):
    options = {"threshold": 25, "directions": {"work": "higher_is_worse"}}
    response = client.post("/api/analyze", json=BODY | options).json()
    assert response["comparison"] == guardian.compare(*BODY.values(), **options).to_dict() | {
        "run_id": response["comparison"]["run_id"]
    }
    assert response["contract"] == json.loads(response["handoff"]["repair_contract.json"])
    assert response["contract"]["task"] == "repair" and "codex_fix_prompt.md" in response["handoff"]
    assert not list(tmp_path.iterdir())


def test_text_is_a_files_content_and_never_a_path(client, tmp_path):
    (tmp_path / "result.json").write_text('{"a_ms": 1}')
    lines = {"baseline": "METRIC a_ms=1", "current": "METRIC a_ms=1"}
    assert client.post("/api/analyze", json=lines).json()["contract"]["task"] == "verify"
    assert client.post("/api/analyze", json=lines | {"current": "result.json"}).status_code == 422


@pytest.mark.parametrize(
    "change",
    [
        {"threshold": -1},
        {"threshold": float("nan")},
        {"directions": {"a": "up"}},
        {"current": {}},
        {"x": 1},
    ],
)
def test_bad_input_is_refused_with_its_cause(client, change):
    headers = {"Content-Type": "application/json"}
    response = client.post("/api/analyze", content=json.dumps(BODY | change), headers=headers)
    assert response.status_code == 422
    assert next(iter(change)) in response.text


def test_a_large_request_is_refused(client):
    assert (
        client.post("/api/analyze", json=BODY | {"current": "x" * MAX_REQUEST_BYTES}).status_code
        == 413
    )


def test_another_host_name_is_refused(client):
    assert client.get("/docs", headers={"Host": "example.test"}).status_code == 400


def test_the_description_needs_no_other_host(client):
    page = client.get("/").text
    assert "directions" in page and "https://" not in page
    assert "/api/analyze" in client.get("/openapi.json").json()["paths"]


@pytest.mark.parametrize("command", ["serve", "dashboard"])
def test_a_busy_port_is_explained(cli, command):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        result = cli(command, "--port", listener.getsockname()[1], timeout=120)
    assert result.returncode == 2 and "--port" in result.stderr
