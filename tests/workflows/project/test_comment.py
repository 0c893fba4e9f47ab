import io
import json
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest

from guardian import GuardianError
from guardian.model.comparison import Comparison, MetricComparison, Readiness, RevisionRange
from guardian.workflows.project import comment as comment_module
from guardian.workflows.project.comment import post_comment

HEAD = "a" * 40
MARKER = "<!-- benchmark-guardian -->"
BOT = {"login": "github-actions[bot]"}


def create_verdict(names=("wall_s",), head=HEAD, failures=()):
    metric = {"threshold_percent": 10, "verdict": "regressed", "evidence": "paired"}
    return Comparison(
        readiness=Readiness(label="Needs Review", score=70),
        repair_required=True,
        metrics=[MetricComparison(name=name, **metric) for name in names],
        failures=failures,
        change=RevisionRange(base="b" * 40, head=head, rules="b" * 40, sandboxed=True),
    ).model_dump_json()


def create_archive(text):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("verdict.json", text)
    return buffer.getvalue()


class GitHubHandler(BaseHTTPRequestHandler):
    """The endpoints that a comment needs, with GitHub's paging, redirect and size limit."""

    def handle_request(self):
        state = self.server
        url = urlsplit(self.path)
        route = f"{self.command} {url.path.removeprefix('/repos/own/repo/')}"
        payload = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "{}")
        if route == "GET /storage":
            return self.send(200, state.archive)
        if self.headers["Authorization"] != "Bearer dummy" or route in state.errors:
            return self.send(state.errors.get(route, 401), {"message": "No"})
        if state.rate_limits.get(route):
            return self.send(
                403, {"message": "secondary rate limit"}, **state.rate_limits[route].pop()
            )
        if len(payload.get("body", "")) > 65_536:
            return self.send(422, {"message": "Body is too long"})
        if route == "GET actions/runs/5/artifacts":
            return self.send(200, {"artifacts": state.artifacts})
        if route == "GET actions/artifacts/9/zip":
            return self.send(302, b"", Location="/storage")
        if route == "GET pulls/7":
            return self.send(200, {"number": 7, "head": state.head})
        if route == "GET pulls" and parse_qs(url.query) == {"head": ["fork:faster"]}:
            return self.send(200, [{"number": 7, "head": state.head}])
        if route == "GET issues/7/comments":
            query = {key: int(value[0]) for key, value in parse_qs(url.query).items()}
            size, page = query.get("per_page", 30), query.get("page", 1)
            link = f'<{state.url}{url.path}?per_page={size}&page={page + 1}>; rel="next"'
            headers = {"Link": link} if state.comments[page * size :] else {}
            return self.send(200, state.comments[(page - 1) * size : page * size], **headers)
        if route == "POST issues/7/comments":
            state.comments.append({"id": len(state.comments), "user": BOT, **payload})
            return self.send(201, {})
        if route.startswith("PATCH issues/comments/"):
            state.comments[int(route.rpartition("/")[2])] |= payload
            return self.send(200, {})
        return self.send(404, {"message": "Not Found"})

    do_GET = do_POST = do_PATCH = handle_request

    def send(self, status, content, **headers):
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def github(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    server = HTTPServer(("127.0.0.1", 0), GitHubHandler)
    server.url = f"http://127.0.0.1:{server.server_port}"
    server.comments = []
    server.errors = {}
    server.rate_limits = {}
    server.archive = create_archive(create_verdict())
    server.artifacts = [{"id": 8, "name": "guardian-lake"}, {"id": 9, "name": "guardian-verdict-7"}]
    server.head = {"sha": HEAD, "ref": "faster", "repo": {"id": 2}}
    run = {"id": 5, "head_sha": HEAD, "head_branch": "faster", "conclusion": "failure"}
    run["head_repository"] = {"id": 2, "owner": {"login": "fork"}}
    run["html_url"] = f"{server.url}/runs/5"

    def update_run(**fields):
        (tmp_path / "event.json").write_text(json.dumps({"workflow_run": run | fields}))

    update_run()
    server.update_run = update_run
    server.env = {
        "GITHUB_EVENT_PATH": str(tmp_path / "event.json"),
        "GITHUB_API_URL": server.url,
        "GITHUB_REPOSITORY": "own/repo",
        "GITHUB_TOKEN": "dummy",
    }
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    yield server
    server.shutdown()
    server.server_close()


def test_the_command_posts_once_and_then_updates(github, cli):
    assert cli("comment", "--json", env=github.env).json["action"] == "created"
    github.archive = create_archive(create_verdict(["cpu_s"]))
    assert post_comment(github.env).action == "updated"
    (posted,) = github.comments
    assert posted["body"].startswith(f"{MARKER}\n### Needs Review (70/100): 1 regressed")
    assert "`cpu_s`" in posted["body"]


def test_its_own_comment_is_found_on_a_later_page_and_no_other_is_touched(github):
    others = [({"login": "someone"}, MARKER), (BOT, f"Quoting {MARKER}"), (None, "Gone")] * 80
    listed = enumerate([*others, (BOT, MARKER)])
    github.comments = [{"id": id, "user": user, "body": body} for id, (user, body) in listed]
    assert post_comment(github.env).action == "updated"
    assert [c["id"] for c in github.comments if "Needs Review" in c["body"]] == [240]


def test_a_huge_result_fits_and_its_text_stays_text(github):
    names = [f"@team <img src=x> {number}" for number in range(3000)]
    github.archive = create_archive(create_verdict(names, failures=["x" * 9000] * 20))
    assert post_comment(github.env).action == "created"
    body = github.comments[0]["body"]
    assert body.startswith(MARKER)
    assert "| `@team <img src=x> 0` |" in body


@pytest.mark.parametrize("change", [{"sha": "c" * 40}, {"repo": {"id": 3}}, {"repo": None}])
def test_a_stale_run_or_one_for_another_pull_request_posts_nothing(github, change):
    github.head |= change
    assert (post_comment(github.env).action, github.comments) == ("skipped", [])


def test_a_run_without_a_verdict_artifact_posts_nothing(github):
    github.artifacts[1]["name"] = "guardian-verdict-../7"
    assert (post_comment(github.env).action, github.comments) == ("skipped", [])


@pytest.mark.parametrize(
    "archive",
    [
        create_archive(""),
        create_archive('{"error": "The benchmark fails on the base"}'),
        create_archive(create_verdict(head="c" * 40)),
        create_archive(" " * 10_000 + create_verdict()),
        b"x" * 10_000 + create_archive(create_verdict()),
        b"not a zip",
    ],
    ids=["empty", "error", "other commit", "large uncompressed", "large compressed", "corrupt"],
)
def test_an_unusable_artifact_replaces_the_earlier_verdict(github, archive, monkeypatch):
    monkeypatch.setattr(comment_module, "MAX_VERDICT_BYTES", 10_000)
    github.comments.append({"id": 0, "user": BOT, "body": f"{MARKER}\nReady"})
    github.archive = archive
    assert post_comment(github.env).action == "updated"
    assert github.comments[0]["body"].startswith(f"{MARKER}\n### No verdict on aaaaaaaaaa")


@pytest.mark.parametrize(
    ("route", "status", "advice"),
    [
        ("POST issues/7/comments", 403, "pull-requests: write"),
        ("GET issues/7/comments", 502, "Run the job again"),
        ("GET actions/artifacts/9/zip", 410, "Run the job again"),
    ],
)
def test_an_error_from_github_is_explained(github, route, status, advice):
    github.errors[route] = status
    with pytest.raises(GuardianError, match=f"answered {status} .*{advice}"):
        post_comment(github.env)
    assert github.comments == []


def test_missing_workflow_variables_are_named():
    with pytest.raises(GuardianError, match="lacks 'GITHUB_EVENT_PATH'"):
        post_comment({})


@pytest.mark.parametrize("has_earlier_artifact", [False, True])
def test_a_cancelled_run_replaces_an_earlier_ready(github, has_earlier_artifact):
    ready = {"readiness": {"label": "Ready", "score": 100}, "repair_required": False, "metrics": []}
    github.archive = create_archive(json.dumps(json.loads(create_verdict()) | ready))
    github.update_run(conclusion="success")
    post_comment(github.env)
    assert "### Ready" in github.comments[0]["body"]
    github.update_run(conclusion="cancelled")
    if not has_earlier_artifact:
        github.artifacts = []
    assert post_comment(github.env).action == "updated"
    assert "### No verdict" in github.comments[0]["body"]


def test_a_deleted_head_repository_is_skipped(github):
    github.update_run(head_repository=None)
    assert post_comment(github.env).action == "skipped"


def test_rate_limited_requests_are_retried_after_the_stated_delay(github, monkeypatch):
    delays = []
    monkeypatch.setattr(comment_module.time, "sleep", delays.append)
    github.rate_limits["GET actions/artifacts/9/zip"] = [{}]
    github.rate_limits["POST issues/7/comments"] = [{"Retry-After": 7}]
    assert post_comment(github.env).action == "created"
    assert (delays, len(github.comments)) == ([60, 7], 1)
    github.rate_limits["GET pulls/7"] = [{"Retry-After": 3600}]
    with pytest.raises(GuardianError, match="rate limit is exhausted"):
        post_comment(github.env)
