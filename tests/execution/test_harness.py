import pytest

from guardian.config.loader import load_local_config
from guardian.execution.checkout_manager import CheckoutManager
from guardian.execution.git import Repository
from guardian.workflows.comparison.gate import gate

LIBRARY = "package shop\n\nfunc {0}() int {{ return 1 }}\n\nfunc Total() int {{ return {0}() }}\n"
TESTS = """\
package shop

import (
    "testing"
)

var (
    expected = {0}()
    size     = {1} // func in a comment
)

type input struct{{}}

func (i *input) load() int {{ return size }}

func TestPrice(t *testing.T) {{ _ = {0}() + expected }}

func BenchmarkTotal(b *testing.B) {{
    for b.Loop() {{
        _ = Total() + new(input).load()
    }}
}}
"""


@pytest.mark.parametrize(("size", "is_same_benchmark"), [(100, True), (1, False)])
def test_renamed_go_function_uses_own_test_files(
    project, commit_suite, need, size, is_same_benchmark
):
    need("go")
    files = {"shop.go": LIBRARY.format("price"), "shop_test.go": TESTS.format("price", 100)}
    command = ["go", "test", "-vet=off", "-bench", "."]
    base = commit_suite(
        {"go.mod": "module shop\ngo 1.24", **files}, command, ["shop_test.go"], runner="go"
    )
    tests = TESTS.format("cost", size)
    head = project.commit({"shop.go": LIBRARY.format("cost"), "shop_test.go": tests})
    with CheckoutManager(Repository(project.root), load_local_config(), base) as manager:
        checkout = manager.get_checkout(head)
        assert (checkout.root / "shop_test.go").read_text() == tests
        if is_same_benchmark:
            assert not checkout.unmeasured
            assert "The benchmark functions are unchanged" in checkout.warnings[0]
        else:
            assert "These differ in BenchmarkTotal" in checkout.unmeasured[0]


def test_source_file_in_harness_directory_is_not_measured(project, commit_suite):
    files = {"shop/run.sh": "echo METRIC latency=1", "shop/cart.py": ""}
    commit_suite(files, ["sh", "shop/run.sh"], ["shop"])
    project.write({"shop/cart.py": "import time; time.sleep(1)"})
    result = gate()
    assert result.exit_code == 3
    assert "shop/cart.py was not measured" in result.unmeasured[0]
