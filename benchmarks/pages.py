"""How long each page of the dashboard takes on a running server, and the server's peak memory.

A real browser opens each page from the menu or by a link. The time runs from the click until the
page's content is visible and its script has ended. `first` is the first visit since the server
started, and `again` is the median of three more. A lake of 10 million measurements is measured
beside one of 300,000. Building the large one takes minutes, so --lake takes one that
big_lake.py made; it is copied, and left as it is.
"""

import argparse
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from big_lake import build
from playwright.sync_api import sync_playwright

import guardian
from guardian.workflows.demo.scenarios import list_scenarios

BROWSER_FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]
# (name, selector to click or None for the menu, selector that appears once the page is ready).
VISITS = [
    ("Overview", None, "text=Only the latest run of each change"),
    ("Runs", None, "a:has-text('change-') >> visible=true"),
    ("One run", "a:has-text('change-')", ".stCard .marks, [data-testid=stCard] .marks"),
    ("History", None, "text=All metrics, worst first"),
    ("Trajectories", None, "text=Open one to step through it"),
    ("One trajectory", "td.title a", "text=Next attempt"),
    ("Experiments", None, "text=Each attempt"),
    ("Scenario replay", None, "text=Store as a run"),
    ("Explore", None, "text=Run it from a script"),
]


def measure_pages(browser, lake):
    """The seconds of each visit to each page, and the server's peak memory in MB."""
    for scenario in list_scenarios():
        if scenario.is_recorded:
            scenario.replay(lake)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    argv = [sys.executable, "-m", "guardian", "dashboard", "--lake", lake.location]
    server = subprocess.Popen(
        [*argv, "--port", str(port)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    try:
        wait_for_server(server, port)
        page = browser.new_page(viewport={"width": 1400, "height": 900})
        page.set_default_timeout(120_000)
        # A dead link loads the web app itself, and no page's data.
        page.goto(f"http://127.0.0.1:{port}/runs?run=none")
        page.wait_for_selector("text=No run matches")
        times = {name: [] for name, _, _ in VISITS}
        for name, link_selector, ready_selector in VISITS * 4:
            target = page.locator(
                link_selector or f"[data-testid=stTopNavLink]:has-text('{name}'):visible"
            )
            target.first.hover()
            started = time.perf_counter()
            target.first.dispatch_event("click")
            page.locator(ready_selector).first.wait_for(state="visible")
            page.locator("[data-test-script-state=notRunning]").wait_for(state="attached")
            times[name].append(time.perf_counter() - started)
            page.wait_for_timeout(500)
        page.close()
    finally:
        server.terminate()
        peak_memory = os.wait4(server.pid, 0)[2].ru_maxrss
    return times, peak_memory / (1e6 if sys.platform == "darwin" else 1e3)


def wait_for_server(server, port):
    while server.poll() is None:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.2)
    sys.exit("The dashboard did not start.")


def main():
    parser = argparse.ArgumentParser(description="Time the dashboard's pages.")
    parser.add_argument("--lake", type=Path, help="A lake from big_lake.py.")
    lake_path = parser.parse_args().lake
    with tempfile.TemporaryDirectory() as directory, sync_playwright() as playwright:
        small = build(Path(directory, "small"), commits=30)
        large_path = Path(directory, "large")
        large = (
            guardian.open_lake(shutil.copytree(lake_path, large_path))
            if lake_path
            else build(large_path)
        )
        sizes = [lake.sql("SELECT count(*) FROM measurements").item() for lake in (small, large)]
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=BROWSER_FLAGS
        )
        results = [measure_pages(browser, lake) for lake in (small, large)]
    print(f"{'Measurements':16}" + "".join(f"{size:>20,}" for size in sizes))
    print(f"{'Seconds':16}" + f"{'first':>12}{'again':>8}" * 2)
    for name, _, _ in VISITS:
        cells = (f"{times[name][0]:12.2f}{median(times[name][1:]):8.2f}" for times, _ in results)
        print(f"{name:16}" + "".join(cells))
    print(
        f"{'Peak memory, MB':16}" + "".join(f"{peak_memory:20,.0f}" for _, peak_memory in results)
    )


if __name__ == "__main__":
    main()
