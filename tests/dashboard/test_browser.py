"""The real server in a real browser. The tests share both, and each gets its own tab."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
import zipfile
from contextlib import contextmanager, suppress
from types import SimpleNamespace
from urllib.parse import urlencode

import httpx
import psutil
import pytest
from playwright.sync_api import expect, sync_playwright

import guardian
from guardian.bundled import BUNDLED
from guardian.dashboard.snapshot import export_snapshot
from guardian.execution.git import Repository

BROWSER_FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]
TIMEOUT_SECONDS = 90  # for a loaded machine
PHONE = {"width": 390, "height": 844}
PROJECT_FILES = {
    ".streamlit/config.toml": (
        '[server]\nenableCORS = false\nenableXsrfProtection = false\nbaseUrlPath = "shop"\n'
        '[theme]\nfont = "Font:/pwned"\n'
    ),
    "guardian.toml": (
        '[benchmark]\ncommand = ["sh", "bench.sh"]\nharness = ["bench.sh"]\n'
        '[checks]\ncommands = [["true"]]\n[scope]\neditable = ["cost"]\n'
        '[agent]\nkind = "command"\ncommand = ["sleep", "600"]\n'
        '[goal]\nobjective = "Wait to be killed"\nmetric = "latency_ms"\n'
    ),
    "bench.sh": 'echo "METRIC latency_ms=$(cat cost)"\n',
    "cost": "100",
}


@contextmanager
def start_server(lake, directory, *arguments, **variables):
    """Yield the URL of a fresh server. `arguments` ends with the option for the port."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    environment = os.environ | {"GUARDIAN_LAKE": lake.location} | variables
    argv = [sys.executable, "-m", *arguments, str(port)]
    with subprocess.Popen(
        argv, cwd=directory, env=environment, stdout=subprocess.DEVNULL
    ) as process:
        try:
            deadline = time.monotonic() + TIMEOUT_SECONDS
            while not list_listening_addresses(process):
                assert process.poll() is None and time.monotonic() < deadline
                time.sleep(0.2)
            assert list_listening_addresses(process) == [("127.0.0.1", port)]
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()


def list_listening_addresses(process):
    connections = psutil.Process(process.pid).net_connections()
    return [tuple(item.laddr) for item in connections if item.status == psutil.CONN_LISTEN]


@pytest.fixture(scope="module")
def server(stored, tmp_path_factory):
    """`guardian dashboard`, in a project whose own Streamlit settings are unsafe."""
    directory = tmp_path_factory.mktemp("browser")
    lake = guardian.open_lake(shutil.copytree(stored.lake.location, directory / "lake"))
    root = directory / "project"
    (root / ".streamlit").mkdir(parents=True)
    for name, text in PROJECT_FILES.items():
        (root / name).write_text(text)
    for arguments in (("init", "-qb", "main"), ("add", "--all"), ("commit", "-qm", "Start")):
        Repository(root).run_git(*arguments)
    command = ("guardian", "dashboard", "--port")
    with start_server(lake, root, *command, STREAMLIT_SERVER_ENABLE_CORS="false") as url:
        yield SimpleNamespace(url=url, lake=lake, root=root)


@pytest.fixture(scope="module")
def context(need):
    expect.set_options(timeout=TIMEOUT_SECONDS * 1000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=need("chromium"), args=BROWSER_FLAGS)
        browser_context = browser.new_context(viewport={"width": 1400, "height": 1200})
        browser_context.set_default_timeout(TIMEOUT_SECONDS * 1000)
        yield browser_context
        browser.close()


@pytest.fixture
def page(context):
    """A tab that must request nothing from another host, nor run markup from a user's text."""
    tab = context.new_page()
    urls = []
    errors = []
    tab.on("request", lambda request: urls.append(request.url))
    tab.on("pageerror", errors.append)
    yield tab
    tab.close()
    local_prefixes = ("http://127.0.0.1:", "blob:http://127.0.0.1:", "file:", "data:")
    assert [
        url for url in urls if not url.startswith(local_prefixes) or url.endswith("/pwned")
    ] == []
    assert errors == []


def expect_page(page, text, chart_count=None):
    expect(page.get_by_text(text).first).to_be_visible()
    expect(page.locator("[data-test-script-state=notRunning]")).to_be_attached()
    if chart_count is not None:
        expect(page.locator(".stVegaLiteChart .marks")).to_have_count(chart_count)
    expect(page.locator("#pwned, .stException")).to_have_count(0)


def click_menu(page, name):
    page.get_by_test_id("stTopNavLink").filter(has_text=name).last.click()


def click_download(page, label):
    with page.expect_download() as download:
        page.get_by_role("button", name=label).first.click()
    return download.value.path()


def test_project_settings_do_not_open_server_to_other_origins(server):
    response = httpx.get(f"{server.url}/_stcore/health", headers={"Origin": "http://other.test"})
    assert response.text == "ok" and "access-control-allow-origin" not in response.headers


def test_tour_of_every_page(page, server, stored, builders):
    query = urlencode({"run": stored.run_ids["paired"], "metric": stored.metric_name})
    page.goto(f"{server.url}/runs?{query}")
    expect_page(page, f"The samples of =1+1 {stored.markup}", 3)
    page.get_by_role("link", name="steady_s").click()
    expect_page(page, "The samples of steady_s", 3)
    page.get_by_role("tab", name="Metrics").click()
    assert "\"'=1+1 </script>" in click_download(page, "CSV").read_text()

    click_menu(page, "Overview")
    expect_page(page, "1 blocked, 1 regressed")
    page.get_by_role("link", name="=1+1").first.click()
    expect_page(page, f"+new 3 {stored.markup}", 1)
    builders.store_attempt(server.lake, stored.run_ids["loop"], 4, "keep", 0.006)
    expect_page(page, "Running: 2 of 4 attempts kept", 1)

    click_menu(page, "History")
    expect_page(page, "+100.0% step", 1)
    chart = page.locator(".stVegaLiteChart")
    chart.click(position={"x": chart.bounding_box()["width"] * 0.4, "y": 100})
    page.wait_for_url("**point=*")
    expect(page.get_by_text("Accept the step")).to_have_count(0)
    page.get_by_role("link", name="Compare with the previous point").click()
    expect_page(page, "Choose two results", 1)

    click_menu(page, "Experiments")
    expect_page(page, "18 attempts, 9 complete pairs", 5)


def test_reload_and_back_restore_search_and_query(page, server):
    page.goto(f"{server.url}/runs")
    page.get_by_role("searchbox").fill("faster")
    expect(page.get_by_role("link", name="result 29")).to_have_count(0)
    page.wait_for_url("**search=faster*")
    page.get_by_role("link", name="faster").click()
    expect_page(page, "Ready (100/100): 1 improved")
    page.get_by_role("tab", name="Handoff").click()
    expect_page(page, "All as a zip")
    while "search=" not in page.url:
        page.go_back()
    expect(page.get_by_role("searchbox")).to_have_value("faster")
    page.get_by_role("link", name="faster").click()
    expect_page(page, "The dot is the change", 1)

    click_menu(page, "Explore")
    expect_page(page, "Run it from a script", 1)
    expect(page.get_by_label("Download as CSV")).to_be_hidden()
    for row_count in (11, 12):
        page.get_by_role("textbox").fill(f"FROM range({row_count})")
        page.get_by_role("button", name="Run").first.click()
        expect_page(page, f"{row_count} rows")
    page.go_back()
    expect_page(page, "11 rows")
    page.reload()
    expect(page.get_by_role("textbox")).to_have_value("FROM range(11)")


def test_download_follows_typed_threshold_and_double_click_stores_once(page, server):
    page.goto(f"{server.url}/scenarios?tab=Handoff")
    expect_page(page, "Block (50/100)")
    page.get_by_label("Threshold, in percent").fill("20")  # without Enter
    archive = zipfile.ZipFile(click_download(page, "zip"))
    assert json.loads(archive.read("gate_summary.json"))["readiness"]["label"] == "Needs Review"
    expect_page(page, "Needs Review (70/100)")
    assert "threshold=20" in page.url

    content = "METRIC latency_ms=60\r\nMETRIC memory_mb=512\r\n".encode("utf-16")
    upload = {"name": "out.txt", "mimeType": "text/plain", "buffer": content}
    page.locator("input[type=file]").first.set_input_files(upload)
    expect_page(page, "Needs Review: 2 missing, 1 improved, 1 ok")
    page.get_by_role("button", name="Store as a run").first.dblclick()
    expect_page(page, "All runs")
    assert server.lake.sql("SELECT count(*) FROM runs WHERE title LIKE 'out.txt%'").item() == 1


def test_killed_loop_stops_showing_as_running(page, server):
    page.goto(f"{server.url}/trajectories")
    argv = [
        sys.executable,
        "-m",
        "guardian",
        "loop",
        "start",
        "--yes",
        "--lake",
        server.lake.location,
    ]
    row = page.get_by_role("row").filter(has_text="Wait to be killed")
    with subprocess.Popen(argv, cwd=server.root, stdout=subprocess.DEVNULL) as loop:
        try:
            expect(row).to_contain_text("running")
        finally:
            children = psutil.Process(loop.pid).children(recursive=True)
            loop.kill()
            for child in children:
                with suppress(psutil.NoSuchProcess):
                    child.kill()
    expect(row).to_contain_text("interrupted")


def test_deep_link_to_plain_streamlit_fits_a_phone(page, stored, tmp_path):
    command = ("streamlit", "run", str(BUNDLED / "app.py"), "--server.port")
    with start_server(stored.lake, tmp_path, *command) as url:
        page.goto(f"{url}/runs?run={stored.run_ids['single']}")
        expect_page(page, "Ready (100/100)", 1)
        menu_item = page.get_by_test_id("stTopNavLink").filter(has_text="Scenario replay").last
        expect(menu_item).to_be_visible()
        page.set_viewport_size(PHONE)
        for text in ("-50.0%", "✓ improved"):
            expect(page.get_by_text(text, exact=True)).to_be_in_viewport(ratio=1)


def test_snapshot_is_legible_on_a_phone_and_prints(page, stored, tmp_path):
    page.set_viewport_size(PHONE)
    for kind in ("loop", "paired"):
        path = tmp_path / f"{kind}.html"
        path.write_text(export_snapshot(stored.lake, stored.run_ids[kind], include_private=True))
        page.goto(path.as_uri())
        expect(page.get_by_text(stored.markup).first).to_be_visible()
        expect(page.locator("#pwned")).to_have_count(0)
        labels = page.locator("figure .role-axis-label text:visible")
        assert (
            min(labels.evaluate_all("all => all.map(e => e.getBoundingClientRect().height)")) > 10
        )
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    verdict = page.locator("td .badge").first.bounding_box()
    assert verdict["x"] + verdict["width"] <= PHONE["width"]
    assert page.pdf().startswith(b"%PDF")
