import re
from pathlib import Path

from guardian.workflows.comparison.gate import gate

PAGE = Path(__file__).parents[3] / "docs/suites.md"
SERVER = """
    import itertools, sys, time
    from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

    request_indices = itertools.count()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            time.sleep(%s if next(request_indices) %% 25 == 1 else 0.005)
            self.send_response(200)
            self.send_header("Content-Length", "0")
            self.end_headers()

        def log_message(self, *_):
            pass

    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""


def test_the_documented_wrk_recipe_measures_the_latency_tail(project, need, sandbox):
    need("wrk")
    need("curl")
    section = PAGE.read_text().partition("## An HTTP service")[2]
    script, config = re.findall(r"```\w+\n(.*?)```", section, re.DOTALL)[:2]
    files = {"bench/http.sh": script, "guardian.toml": f"{config}max_pairs = 1"}
    project.commit(files | {"server.py": SERVER % 0.005})
    project.write({"server.py": SERVER % 0.25})
    metrics = {metric.name: metric for metric in gate().metrics}
    statistics = ("p50", "p90", "p99", "throughput", "error rate")
    assert set(metrics) == {"/items", *(f"/items [{name}]" for name in statistics)}
    assert metrics["/items [p99]"].current >= 0.24  # the sleep is a lower bound under any load
