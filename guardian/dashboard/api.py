"""`guardian serve`: the comparison, its contract and its handoff files over HTTP."""

import json
from typing import Any

import uvicorn
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse, RedirectResponse
from pydantic import BaseModel, ConfigDict, Field
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.middleware.trustedhost import TrustedHostMiddleware

from guardian import __version__
from guardian.config.loader import Config
from guardian.config.policy import Policy
from guardian.dashboard.launcher import LOOPBACK, create_listener
from guardian.model.comparison import Comparison
from guardian.model.errors import GuardianError
from guardian.model.units import Direction
from guardian.rendering import html
from guardian.workflows.comparison.compare import prepare_comparison
from guardian.workflows.comparison.compare_inputs import UploadedFile
from guardian.workflows.comparison.contract import RepairContract, build_contract
from guardian.workflows.comparison.handoff_files import build_handoff_files

MAX_REQUEST_BYTES = 10_000_000
Content = dict[str, Any] | list[Any] | str


class AnalyzeRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    baseline: Content = Field(
        description="{name: number}, or a result file in any known format, as JSON or as text.",
        examples=[{"latency_ms": 100}],
    )
    current: Content = Field(description="The result to judge.", examples=[{"latency_ms": 125}])
    threshold: float = Field(10, ge=0, description="The harmful change that regresses, in percent.")
    directions: dict[str, Direction] = Field(
        {}, description="higher_is_worse or lower_is_worse, by metric."
    )
    direction: Direction | None = Field(None, description="Used where nothing else says.")


class AnalyzeResponse(BaseModel):
    comparison: Comparison = Field(description="What `guardian compare --json` prints.")
    contract: RepairContract = Field(description="The Repair Contract.")
    handoff: dict[str, str] = Field(description="The text of each handoff file, by name.")


# FastAPI's own documentation pages load their scripts from another host.
app = FastAPI(title="Benchmark Guardian", version=__version__, docs_url=None, redoc_url=None)
app.add_middleware(RequestBodyLimitMiddleware, max_body_size=MAX_REQUEST_BYTES)
app.add_middleware(TrustedHostMiddleware, allowed_hosts=[LOOPBACK, "localhost"])


@app.post("/api/analyze", name="analyze")
def analyze_results(request: AnalyzeRequest) -> AnalyzeResponse:
    """Judge `current` against `baseline`. Nothing is stored."""
    policy = Policy().apply_overrides(request.threshold, request.direction)
    prepared = prepare_comparison(
        _create_upload(request.baseline, "baseline"),
        _create_upload(request.current, "current"),
        Config(policy=policy),
        directions=request.directions,
    )
    files = build_handoff_files(prepared.comparison, prepared.configuration)
    return AnalyzeResponse(
        comparison=prepared.comparison,
        contract=build_contract(prepared.comparison, prepared.configuration),
        handoff={name: content.decode() for name, content in files.items()},
    )


def _create_upload(content: Content, side: str) -> UploadedFile:
    if isinstance(content, str):
        return UploadedFile(content.encode(errors="replace"), f"{side}.txt")
    return UploadedFile(json.dumps(content).encode(), f"{side}.json")


@app.get("/docs", include_in_schema=False)
def get_documentation(request: Request) -> HTMLResponse:
    page = html.render_fragment(
        "api", spec=app.openapi(), url=request.base_url, max_request_bytes=MAX_REQUEST_BYTES
    )
    return HTMLResponse(html.render_document("Benchmark Guardian API", [page]))


@app.get("/", include_in_schema=False)
def redirect_to_documentation() -> RedirectResponse:
    return RedirectResponse("/docs")


@app.exception_handler(GuardianError)
def _handle_input_error(request: Request, error: GuardianError) -> JSONResponse:
    return _create_error_response([{"loc": ["body"], "msg": str(error), "type": "value_error"}])


@app.exception_handler(RequestValidationError)
def _handle_validation_error(request: Request, error: RequestValidationError) -> JSONResponse:
    # The default repeats the input, which may be large, or a NaN that JSON cannot hold.
    return _create_error_response(
        [{key: item[key] for key in ("loc", "msg", "type")} for item in error.errors()]
    )


def _create_error_response(errors: list[dict[str, Any]]) -> JSONResponse:
    return JSONResponse({"detail": errors}, status_code=422)


def serve_api(port: int) -> None:
    """Serve on loopback until Ctrl-C."""
    with create_listener(port) as listener:
        print(f"The API is described at http://{LOOPBACK}:{port}/docs", flush=True)
        uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
