"""Situations in which both sides could run the same copy of the project."""

import os

import pytest

from guardian import GuardianError
from guardian.workflows.comparison.gate import gate

PYTHON_SUITE = {"command": [".venv/bin/python", "b/run.py"], "harness": ["b"]}


def install_distribution(project, site_packages, file_name, content=""):
    """What `pip install .` leaves in the environment."""
    files = {
        file_name: content,
        "shop-1.dist-info/METADATA": "Name: shop",
        "shop-1.dist-info/RECORD": f"{file_name},,",
        "shop-1.dist-info/direct_url.json": f'{{"url": "{project.root.as_uri()}"}}',
    }
    project.write({site_packages / name: text for name, text in files.items()})


def measure_values():
    (metric,) = gate().metrics
    return metric.baseline, metric.current


@pytest.mark.parametrize("install", ["editable", "copy"])
def test_installed_python_project(project, commit_suite, site_packages, sandbox_mode, install):
    script = "import shop; print(f'METRIC latency={shop.COST}')"
    commit_suite({"b/run.py": script, "src/shop/__init__.py": "COST = 100"}, **PYTHON_SUITE)
    if install == "editable":
        (site_packages / "shop.pth").write_text(str(project.root / "src"))
    else:
        (site_packages / "shop.py").write_text("COST = 7")
    project.write({"src/shop/__init__.py": "COST = 150"})
    assert measure_values() == (100, 150)


@pytest.mark.parametrize("install", ["editable", "copy"])
def test_installed_project_with_unusual_layout(
    project, commit_suite, site_packages, sandbox_mode, install
):
    script = "import shop; print(f'METRIC latency={shop.COST}')"
    commit_suite({"b/run.py": script, "a/b/c/shop.py": "COST = 100"}, **PYTHON_SUITE)
    if install == "editable":
        (site_packages / "shop.pth").write_text(str(project.root / "a/b/c"))
    else:
        install_distribution(project, site_packages, "shop.py", "COST = 7")
    project.write({"a/b/c/shop.py": "COST = 150"})
    assert measure_values() == (100, 150)


def test_namespace_package_with_version_file_and_uncompiled_environment(
    project, commit_suite, site_packages, sandbox
):
    script = """
        import importlib.util, os
        compiled = os.path.exists(importlib.util.find_spec("library").cached)
        import library, firm.shop._version
        print(f"METRIC latency={firm.shop.COST + compiled}")
    """
    files = {"src/firm/shop/__init__.py": "COST = 100", "src/firm/shop/_version.py": ""}
    files["guardian.toml"] = '[benchmark]\ncommand = [".venv/bin/python", "b/run.py"]\nharness = []'
    project.commit({"b/run.py": script, ".gitignore": "_version.py", **files})
    installed = {"library/__init__.py": "", "firm/shop/__init__.py": "COST = 7"}
    project.write({site_packages / name: text for name, text in installed.items()})
    project.write({"src/firm/shop/__init__.py": "COST = 150"})
    assert measure_values() == (101, 151)


def test_python_runs_from_bytecode_after_warm_up(project):
    script = "import os; hit = os.path.isdir('__pycache__'); import m; print(f'METRIC warm={+hit}')"
    config = '[benchmark]\ncommand = ["python", "b.py"]\nharness = []'
    project.commit({"guardian.toml": config, "b.py": script, "m.py": ""})
    assert gate().metrics[0].current == 1


@pytest.mark.parametrize("sandbox_mode", ["no sandbox"], indirect=True)
def test_setup_that_repoints_one_editable_install(
    project, commit_suite, site_packages, sandbox_mode
):
    environment = (project.root / ".venv").rename(project.root.parent / "active")
    path_file = environment / site_packages.relative_to(project.root / ".venv") / "shop.pth"
    script = "import shop; print(f'METRIC latency={shop.COST}')"
    setup = ["sh", "-c", f'echo "$PWD/src" > {path_file}']
    command = [f"{environment}/bin/python", "b/run.py"]
    commit_suite({"b/run.py": script, "src/shop.py": "COST = 100"}, command, ["b"], setup=setup)
    project.write({"src/shop.py": "COST = 150"})
    assert measure_values() == (100, 150)


@pytest.mark.parametrize("options", [{}, {"setup": ["true"]}])
def test_extension_built_in_place_must_be_rebuilt(commit_suite, options):
    files = {"bench.sh": "", ".gitignore": "*.so", "shop/__init__.py": "", "shop/fast.so": ""}
    commit_suite(files, **options)
    with pytest.raises(GuardianError, match="each side must build its own"):
        gate()


def test_native_change_needs_own_build_of_installed_extension(project, commit_suite, site_packages):
    files = {"b/run.py": "print('METRIC latency=1')", "src/lib.rs": ""}
    commit_suite(files, **PYTHON_SUITE)
    install_distribution(project, site_packages, "shop.abi3.so")
    project.write({"src/lib.rs": "// slower"})
    result = gate()
    assert result.exit_code == 3
    assert "src/lib.rs was not measured" in result.unmeasured[0]

    commit_suite(files, **PYTHON_SUITE, setup=["sh", "-c", "[ -d .venv ] || touch shop.so"])
    project.write({"src/lib.rs": "// slower"})
    assert gate().exit_code == 0


def test_permitted_build_directory_is_refused(commit_suite):
    files = {".gitignore": "build", "build/bench.sh": "echo METRIC latency=1"}
    commit_suite(files, ["sh", "build/bench.sh"], [], toml='[sandbox]\nread = ["build/"]')
    with pytest.raises(GuardianError, match="gives both sides your own build in build"):
        gate()


def test_npm_workspace_link(project, commit_suite, sandbox_mode, need):
    need("node")
    files = {
        "bench.js": "console.log(`METRIC latency=${require('@firm/core') + require('vendor')}`)",
        "packages/core/index.js": "module.exports = 100",
        "node_modules/vendor/index.js": "module.exports = 1",
        ".gitignore": "node_modules",
    }
    commit_suite(files, ["node", "bench.js"], ["bench.js"])
    (project.root / "node_modules/@firm").mkdir()
    (project.root / "node_modules/@firm/core").symlink_to("../../packages/core")
    project.write({"packages/core/index.js": "module.exports = 150"})
    assert measure_values() == (101, 151)


def test_cargo_target_directory(project, commit_suite, sandbox_mode, need, tmp_path):
    need("cargo")
    source = 'fn main() {{ println!("METRIC latency={}"); }}'
    files = {
        "Cargo.toml": '[package]\nname = "shop"\nversion = "1.0.0"\nedition = "2021"',
        ".cargo/config.toml": f'[build]\ntarget-dir = "{tmp_path}/shared-target"',
        "src/main.rs": source.format(100),
    }
    commit_suite(files, ["cargo", "run", "-q"], [], setup=["cargo", "build"])
    project.write({"src/main.rs": source.format(150)})
    assert measure_values() == (100, 150)
    assert not (tmp_path / "shared-target").exists()


def test_working_tree_directory_on_path(project, commit_suite, sandbox_mode, monkeypatch):
    project.write({"bin/shop": "#!/bin/sh\necho METRIC latency=100"})
    (project.root / "bin/shop").chmod(0o755)
    commit_suite({}, ["shop"], [])
    monkeypatch.setenv("PATH", f"{project.root}/bin:{os.environ['PATH']}")
    project.write({"bin/shop": "#!/bin/sh\necho METRIC latency=150"})
    assert measure_values() == (100, 150)


def test_installed_build_of_project_is_refused(commit_suite):
    commit_suite({"cmd/sort/main.go": ""}, ["sort", "input"], [])
    with pytest.raises(GuardianError, match="both sides would run the installed"):
        gate()
