"""Dependency changes, with the real installers and packages that the tests build."""

import io
import json
import subprocess
import sys
import tarfile
import zipfile

import pytest

from guardian.config.benchmark import Benchmark
from guardian.config.loader import load_local_config
from guardian.execution.checkout_manager import CheckoutManager
from guardian.execution.dependencies import cache
from guardian.execution.dependencies.changes import find_dependency_change
from guardian.execution.dependencies.commit_tree import CommitTree
from guardian.execution.git import Repository
from guardian.workflows.comparison.gate import gate

BENCHMARK = """
    import tool
    try:
        from engine import COST
    except ImportError:
        COST = 999
    print(f"METRIC latency={COST}")
"""
PROJECT = '[project]\nname = "shop"\nversion = "{}"\ndependencies = [{}]\n'
LOCK = '[[package]]\nname = "shop"\nversion = "{}"\nsource = {{ editable = "." }}'


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache/benchmark-guardian/environments"


def build_wheel(directory, name, version):
    """A package whose COST is its version. Returns the path relative to the project."""
    metadata = f"{name}-{version}.dist-info"
    files = {
        f"{name}.py": f"COST = {version}",
        f"{metadata}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        f"{metadata}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files[f"{metadata}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{metadata}/RECORD"])
    path = directory / f"wheels/{name}-{version}-py3-none-any.whl"
    path.parent.mkdir(exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        for member, text in files.items():
            archive.writestr(member, text)
    return path


@pytest.fixture
def commit_python_suite(project, commit_suite, site_packages, need):
    """The user's .venv has `engine` 7, which neither side declares, and an undeclared `tool`."""
    need("uv")
    for name, version in [("engine", 7), ("tool", 1)]:
        zipfile.ZipFile(build_wheel(project.root, name, version)).extractall(site_packages)
    for version in (100, 150):
        build_wheel(project.root, "engine", version)

    def commit(files, command=(".venv/bin/python", "bench.py"), **options):
        return commit_suite({"bench.py": BENCHMARK, **files}, command, ["bench.py"], **options)

    return commit


def format_requirements(version):
    return {"requirements.txt": f"--no-index\n--find-links wheels\nengine=={version}\n"}


def measure_values():
    result = gate()
    assert result.metrics, (result.unmeasured, result.failures)
    return result.metrics[0].baseline, result.metrics[0].current


def test_requirements_change_is_measured_and_cached(
    project, commit_python_suite, site_packages, sandbox_mode, monkeypatch
):
    commit_python_suite(format_requirements(100))
    project.write(format_requirements(150))
    assert measure_values() == (100, 150)
    assert (site_packages / "engine.py").read_text() == "COST = 7"
    monkeypatch.setattr(cache, "create_checkout", None)
    assert measure_values() == (100, 150)


def test_removed_requirement_is_not_taken_from_user_environment(project, commit_python_suite):
    commit_python_suite(format_requirements(100), ["sh", "-c", "PYTHONPATH=. python bench.py"])
    project.write({"requirements.txt": ""})
    assert measure_values() == (100, 999)


@pytest.mark.parametrize(
    ("path", "template"),
    [
        (
            "pyproject.toml",
            PROJECT.format(1, "") + '[dependency-groups]\nb = ["engine=={}", "absent"]',
        ),
        ("setup.py", "setup(install_requires=['engine=={}'])"),
    ],
)
def test_unlocked_declaration_is_measured(
    project, commit_python_suite, monkeypatch, path, template
):
    monkeypatch.setenv("UV_FIND_LINKS", "wheels")
    monkeypatch.setenv("UV_OFFLINE", "1")
    commit_python_suite({path: template.format(100)})
    project.write({path: template.format(150)})
    assert measure_values() == (100, 150)


def test_setup_may_replace_layered_environment(project, commit_python_suite):
    setup = ["sh", "-c", f"{sys.executable} -m venv --clear --without-pip .venv"]
    commit_python_suite({"tool.py": "", **format_requirements(100)}, setup=setup)
    project.write(format_requirements(150))
    assert measure_values() == (100, 150)


def test_absolute_interpreter_gets_dependencies(project, commit_python_suite):
    commit_python_suite({"tool.py": "", **format_requirements(100)}, [sys.executable, "bench.py"])
    project.write(format_requirements(150))
    assert measure_values() == (100, 150)


def test_failed_installation_is_exit_3_and_not_cached(
    project, commit_python_suite, cache_directory
):
    commit_python_suite(format_requirements(100))
    project.write(format_requirements(404))
    result = gate()
    assert (result.readiness.label, result.exit_code) == ("Needs Review", 3)
    assert "The change to requirements.txt was not measured" in result.unmeasured[0]
    assert all((entry / ".complete").exists() for entry in cache_directory.glob("*/"))


@pytest.mark.parametrize("has_setup", [False, True])
def test_uv_lock_change_is_measured(project, commit_python_suite, has_setup):
    def lock_version(version):
        command = ["uv", "lock", "-q", "--offline", "-P", f"engine=={version}"]
        subprocess.run([*command, "--python", sys.executable], check=True)

    settings = '[tool.uv]\nno-index = true\nfind-links = ["wheels"]'
    manifest = PROJECT.format(1, '"engine"') + 'requires-python = ">=3.12"\n' + settings
    project.write({"pyproject.toml": manifest})
    lock_version(100)
    options = {}
    if has_setup:  # as in CI: there is no environment, and `setup` ignores the lock file
        subprocess.run(["rm", "-r", ".venv"], check=True)
        options["setup"] = ["sh", "-c", "uv venv -p python && uv pip install -p .venv engine tool"]
    commit_python_suite({}, **options)
    lock_version(150)
    assert measure_values() == (100, 150)


def test_sides_that_agree_keep_dependencies_changed_since_harness_commit(
    project, commit_python_suite
):
    start = commit_python_suite(format_requirements(100))
    incumbent = project.commit(format_requirements(150))
    candidate = project.commit({"notes.txt": ""})
    with CheckoutManager(Repository(project.root), load_local_config(), start) as manager:

        def measure_cost(commit):
            return manager.get_checkout(commit).run([".venv/bin/python", "bench.py"]).stdout

        assert measure_cost(start) == b"METRIC latency=7\n"
        manager.select_sides(start, incumbent)
        assert measure_cost(start) == b"METRIC latency=100\n"
        manager.select_sides(incumbent, candidate)
        assert measure_cost(candidate) == b"METRIC latency=150\n"


@pytest.mark.parametrize("name", ["poetry.lock", "environment.yml", ".python-version"])
def test_unsupported_manifest_is_exit_3(project, commit_python_suite, name):
    commit_python_suite({name: "1"})
    project.write({name: "2"})
    result = gate()
    assert result.exit_code == 3
    assert f"The change to {name} was not measured" in result.unmeasured[0]


@pytest.mark.parametrize(
    ("installer", "sandbox_mode"),
    [("npm", "no sandbox"), ("pnpm", "sandbox")],
    indirect=["sandbox_mode"],
)
def test_node_lock_change_is_measured(
    project, commit_suite, need, installer, sandbox_mode, tmp_path
):
    def install_version(version):
        files = {"package.json": json.dumps({"name": "engine", "version": f"{version}.0.0"})}
        files["index.js"] = f"module.exports = {version}"
        with tarfile.open(f"engine-{version}.tgz", "w:gz") as archive:
            for name, text in files.items():
                member = tarfile.TarInfo(f"package/{name}")
                member.size = len(text)
                archive.addfile(member, io.BytesIO(text.encode()))
        manifest = {"name": "shop", "dependencies": {"engine": f"file:engine-{version}.tgz"}}
        project.write({"package.json": json.dumps(manifest)})
        options = ["--no-frozen-lockfile", f"--store-dir={tmp_path}/store"]
        command = [
            "env",
            need(installer),
            "install",
            "--offline",
            *(options if installer == "pnpm" else []),
        ]
        subprocess.run(command, check=True, capture_output=True)

    install_version(100)
    script = "console.log(`METRIC latency=${require('engine')}`)"
    commit_suite({"bench.js": script, ".gitignore": "node_modules"}, ["node", "bench.js"], [])
    install_version(150)
    assert measure_values() == (100, 150)


@pytest.mark.parametrize(
    ("path", "before", "after", "is_change"),
    [
        ("pyproject.toml", PROJECT.format(1, '"a"'), PROJECT.format(2, '"a"') + "[tool.x]", False),
        ("pyproject.toml", PROJECT.format(1, '"a"'), PROJECT.format(1, '"a>2"'), True),
        ("pyproject.toml", None, "[tool.ruff]", False),
        ("pyproject.toml", "", "[broken", True),
        ("uv.lock", LOCK.format(1), LOCK.format(2), False),
        ("package.json", '{"version": "1"}', '{"version": "2", "scripts": {"a": "b"}}', False),
        ("package.json", "{}", '{"devDependencies": {"a": "2"}}', True),
        ("package-lock.json", '{"version": "1", "packages": {"": {}}}', '{"version": "2"}', False),
        ("requirements.txt", "a\nb", "# sorted\nb  # why\na\n", False),
        ("api/requirements/prod.txt", "a==1", "a==2", True),
        ("examples/shop/requirements.txt", "a==1", "a==2", True),
        ("examples/other/requirements.txt", "a==1", "a==2", False),
        ("docs/requirements.txt", "a==1", "a==2", False),
        ("requirements-docs.txt", "a==1", "a==2", False),
        (
            "setup.py",
            "R = ['a']; setup(install_requires=R)",
            "R = ['b']; setup(install_requires=R)",
            True,
        ),
        ("setup.py", "setup(version='1')", "setup(version='2')", False),
        ("setup.cfg", "[options]\ninstall_requires = a", "[options]\ninstall_requires = b", True),
    ],
)
def test_only_declarations_count_as_change(project, path, before, after, is_change):
    commits = [
        project.commit({} if before is None else {path: before}),
        project.commit({path: after}),
    ]
    assert find_changed_manifests(project, commits) == ([path] if is_change else [])


@pytest.mark.parametrize("path", ["pins.txt", "wheels/a.whl"])
def test_change_of_referenced_file_is_change_of_manifest(project, path):
    files = {
        "requirements.txt": "-c pins.txt\n./wheels/a.whl",
        "pins.txt": "1",
        "wheels/a.whl": "1",
    }
    commits = [project.commit(files), project.commit({path: "2"})]
    assert find_changed_manifests(project, commits) == ["requirements.txt"]


def find_changed_manifests(project, commits):
    suite = Benchmark(command=["make", "-C", "examples/shop"], harness=[])
    trees = [CommitTree(Repository(project.root), commit) for commit in commits]
    return find_dependency_change(trees, suite, [suite]).manifests
