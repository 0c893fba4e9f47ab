"""Maintains one comment with the gate's verdict on a GitHub pull request.

The pull request's own workflow wrote the gate's artifact, so it is untrusted input. It is bounded,
validated and rendered again, and is posted only on the pull request that was measured.
"""

import io
import json
import re
import time
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any, Literal

import httpx

from guardian.model.comparison import Comparison
from guardian.model.errors import GuardianError
from guardian.model.record import Record
from guardian.rendering.github_workflows import VERDICT_ARTIFACT_PREFIX, VERDICT_FILE
from guardian.rendering.templating import render_template
from guardian.workflows.comparison import markdown_report

MAX_VERDICT_BYTES = 20_000_000  # compressed or not
_MAX_RETRIES = 3
_MAX_RETRY_DELAY_SECONDS = 150  # three such delays fit in the job's timeout of ten minutes
_BOT_LOGIN = "github-actions[bot]"
_REQUIRED_VARIABLES = ("GITHUB_EVENT_PATH", "GITHUB_API_URL", "GITHUB_REPOSITORY", "GITHUB_TOKEN")

WorkflowRun = Mapping[str, Any]


class CommentResult(Record):
    action: Literal["created", "updated", "skipped"]
    message: str


class _RateLimitedClient(httpx.Client):
    """Retries a rate-limited request, and raises HTTPStatusError for any other error status."""

    def send(self, request: httpx.Request, **options: Any) -> httpx.Response:
        response = super().send(request, **options)
        for _ in range(_MAX_RETRIES):
            delay = _get_retry_delay(response)
            if delay is None or delay > _MAX_RETRY_DELAY_SECONDS:
                break
            response.close()
            time.sleep(delay)
            response = super().send(request, **options)
        return response.raise_for_status()


def post_comment(environment: Mapping[str, str]) -> CommentResult:
    """Post the verdict of the run that triggered this `workflow_run` job."""
    try:
        event_path, api_url, repository, token = (environment[name] for name in _REQUIRED_VARIABLES)
        run = json.loads(Path(event_path).read_bytes())["workflow_run"]
    except (KeyError, OSError, ValueError) as error:
        raise GuardianError(
            f"This runs in a GitHub job on `workflow_run`, and lacks {error}. "
            "`guardian init` writes that workflow."
        ) from None
    with _RateLimitedClient(
        base_url=f"{api_url}/repos/{repository}/",
        headers={"Authorization": f"Bearer {token}", "Accept": "application/vnd.github+json"},
        follow_redirects=True,
        timeout=30,
    ) as github:
        try:
            return _upsert_comment(github, run)
        except httpx.HTTPStatusError as error:
            status = error.response.status_code
            if _get_retry_delay(error.response) is not None:
                advice = "The rate limit is exhausted. Run the job again later."
            elif status in (401, 403, 404):
                advice = "Give the job `actions: read` and `pull-requests: write`, or run it again."
            else:
                advice = "Run the job again."
            request = f"{error.request.method} {error.request.url.path}"
            raise GuardianError(f"GitHub answered {status} to {request}. {advice}") from None
        except (httpx.HTTPError, json.JSONDecodeError) as error:
            raise GuardianError(
                f"No response from {api_url}: {error}. Run the job again."
            ) from None


def _get_retry_delay(response: httpx.Response) -> float | None:
    """Seconds to wait, as GitHub's REST documentation prescribes. None unless rate-limited."""
    if response.status_code not in (403, 429):
        return None
    if response.headers.get("retry-after", "").isdecimal():
        return int(response.headers["retry-after"])
    if response.headers.get("x-ratelimit-remaining") == "0":
        return max(1, int(response.headers.get("x-ratelimit-reset", 0)) - time.time())
    return 60 if response.status_code == 429 or b"rate limit" in response.read() else None


def _upsert_comment(github: httpx.Client, run: WorkflowRun) -> CommentResult:
    if not run["head_repository"]:
        return CommentResult(action="skipped", message="The run's head repository was deleted.")
    artifact_id, pull_request = _find_pull_request(github, run)
    if pull_request is None:
        return CommentResult(action="skipped", message="The run is for no pull request's head.")
    comparison = _download_comparison(github, artifact_id) if artifact_id else None
    if comparison and _is_result_of(comparison, run):
        body = markdown_report.render_comment(comparison)
    else:
        body = render_template("pr_no_verdict.md", commit=run["head_sha"], log=run["html_url"])
    marker = body.partition("\n")[0]
    number = pull_request["number"]
    for page in _fetch_pages(github, f"issues/{number}/comments"):
        for comment in page:
            author = (comment["user"] or {}).get("login")
            if author == _BOT_LOGIN and comment["body"].startswith(marker):
                github.patch(f"issues/comments/{comment['id']}", json={"body": body})
                return CommentResult(action="updated", message=f"Updated the comment on #{number}.")
    if not artifact_id:
        return CommentResult(action="skipped", message="The run uploaded no verdict.")
    github.post(f"issues/{number}/comments", json={"body": body})
    return CommentResult(action="created", message=f"Commented on #{number}.")


def _find_pull_request(github: httpx.Client, run: WorkflowRun) -> tuple[int | None, Any]:
    """The verdict artifact's id, and the pull request whose head is the run's. Either may be None.

    The artifact's name carries the number. A cancelled run has none, and is found by its branch.
    """
    artifacts = [
        (artifact["id"], match[1])
        for page in _fetch_pages(github, f"actions/runs/{run['id']}/artifacts")
        for artifact in page["artifacts"]
        if (match := re.fullmatch(f"{VERDICT_ARTIFACT_PREFIX}([0-9]{{1,9}})", artifact["name"]))
    ]
    if artifacts:
        artifact_id, number = max(artifacts)
        candidates = [github.get(f"pulls/{number}").json()]
    else:
        artifact_id = None
        branch = f"{run['head_repository']['owner']['login']}:{run['head_branch']}"
        candidates = github.get("pulls", params={"head": branch}).json()
    expected_head = (run["head_sha"], run["head_repository"]["id"], run["head_branch"])
    for pull_request in candidates:
        head = pull_request["head"]
        if (head["sha"], (head["repo"] or {}).get("id"), head["ref"]) == expected_head:
            return artifact_id, pull_request
    return artifact_id, None


def _is_result_of(comparison: Comparison, run: WorkflowRun) -> bool:
    """An artifact can survive from an earlier attempt, so Ready also needs a successful run."""
    if comparison.change is None or comparison.change.head != run["head_sha"]:
        return False
    return comparison.exit_code != 0 or run["conclusion"] == "success"


def _fetch_pages(github: httpx.Client, path: str) -> Iterator[Any]:
    url: str | None = f"{path}?per_page=100"
    while url:
        response = github.get(url)
        yield response.json()
        url = response.links.get("next", {}).get("url")


def _download_comparison(github: httpx.Client, artifact_id: int) -> Comparison | None:
    """None if the artifact exceeds MAX_VERDICT_BYTES or holds no valid comparison."""
    buffer = io.BytesIO()
    request = github.build_request("GET", f"actions/artifacts/{artifact_id}/zip")
    with closing(github.send(request, stream=True)) as response:
        for chunk in response.iter_bytes():
            buffer.write(chunk)
            if buffer.tell() > MAX_VERDICT_BYTES:
                return None
    try:
        with zipfile.ZipFile(buffer) as archive, archive.open(VERDICT_FILE) as file:
            return Comparison.model_validate_json(file.read(MAX_VERDICT_BYTES))
    except Exception:  # a corrupt archive raises any of a dozen exception types
        return None
