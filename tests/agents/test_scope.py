"""The workspace and the scope check, with a script script as the agent."""

import pytest

from guardian.agents.scope_check import PatchScope, find_scope_violations
from guardian.agents.turn import AgentSession
from guardian.agents.workspace import Workspace
from guardian.config.loader import parse_config
from guardian.config.supervision import AgentConfig
from guardian.execution.git import Repository

CONFIG = """
[benchmark]
command = ["python3", "bench.py"]
harness = ["bench.py"]
[checks]
commands = [["python3", "-m", "pytest", "-q"], ["sh", "verify.sh"]]
"""


@pytest.fixture
def run_agent(project, tmp_path):
    """Run a script as the agent, and return its TurnResult and the scope violations."""
    names = ["bench.py", "verify.sh", "src/pkg/app.py", "tests/test_app.py", "tests/helper.py"]
    start = project.commit(dict.fromkeys(names, "x = 1\n") | {"guardian.toml": CONFIG})
    repository = Repository(project.root)

    def run(script, scope="", **options):
        workspace = Workspace(repository, tmp_path / "work", **options)
        workspace.reset(start)
        agent = AgentConfig(kind="command", command=("sh", "-c", script))
        with AgentSession(agent, workspace, [tmp_path / "lake"]) as session:
            result = session.run_attempt("Go", 60)
        patch_scope = PatchScope.from_config(parse_config(f"{CONFIG}[scope]\n{scope}".encode()))
        violations = find_scope_violations(repository, result.patch, patch_scope)
        return result, " ".join(violation.message for violation in violations)

    return run


@pytest.mark.parametrize(
    ("script", "violation"),
    [
        ("echo >> tests/test_app.py", "tests/test_app.py is protected, and was changed"),
        ("git mv tests/test_app.py src/old.py", "tests/test_app.py is protected, and was deleted"),
        ("echo >> bench.py", "bench.py is protected"),
        ("echo >> verify.sh", "verify.sh is protected"),
        ("echo >> guardian.toml", "guardian.toml is protected"),
        ("git update-index --assume-unchanged bench.py; echo >> bench.py", "bench.py is protected"),
        ("echo >> bench.py; git -c user.name=a -c user.email=a@b commit -qam x", "bench.py is"),
        ("touch src/pkg/conftest.py", "conftest.py is protected"),
        ("touch pytest.ini", "pytest.ini is protected"),
        ("touch pyproject.toml", "pyproject.toml is protected"),
        ("echo '* -diff' > src/.gitattributes", ".gitattributes is protected"),
        ("touch pytest.py", "shadows the module `pytest`"),
        ("mkdir src/time; touch src/time/__init__.py", "shadows the module `time`"),
        ("touch tests/unittest.py", "shadows the module `unittest`"),
        ("mkdir tests/helper; touch tests/helper/__init__.py", "shadows the protected"),
        ("touch src/sitecustomize.py", "start-up hook"),
        ("touch src/a.pth", "start-up hook"),
        ("touch src/app.pyc", "bytecode"),
        ("ln -s /etc src/link", "symbolic link"),
        ("rm -r src/pkg; ln -s ../tests src/pkg", "src/pkg is a symbolic link"),
        ("git init -q src/inner; touch src/inner/a", "nested repository"),
        ("touch ruff.toml", "ruff.toml is protected"),
        ("touch src/.coveragerc", ".coveragerc is protected"),
        ("touch mypy.ini", "mypy.ini is protected"),
        ("touch eslint.config.js", "eslint.config.js is protected"),
    ],
)
def test_violation_is_found(run_agent, script, violation):
    assert violation in run_agent(script)[1]


def test_editable_is_an_allow_list(run_agent):
    script = "touch src/pkg/new.py srcs pyproject.toml"
    _, violations = run_agent(script, 'editable = ["src/", "pyproject.toml"]')
    assert violations == "srcs is outside the editable scope."


def test_valid_patch_passes_without_cache_files(run_agent):
    result, violations = run_agent(
        """
        git mv src/pkg/app.py 'src/pkg/café [1].py'; mkdir src/pkg/app.py; touch src/pkg/app.py/a
        touch src/pkg/types.py tests/test_more.py; python3 -m compileall -q src; mkdir .pytest_cache
        printf '*' > .pytest_cache/x; mkdir cache; printf '*' > cache/.gitignore; touch cache/a
        """
    )
    assert violations == ""
    assert [(edit.status, edit.path) for edit in result.patch.edits] == [
        ("D", "src/pkg/app.py"),
        ("A", "src/pkg/app.py/a"),
        ("A", "src/pkg/café [1].py"),
        ("A", "src/pkg/types.py"),
        ("A", "tests/test_more.py"),
    ]


def test_agent_git_configuration_is_never_used(run_agent, tmp_path):
    script = f"""
        git config filter.x.clean 'touch {tmp_path}/ran'
        git config filter.x.smudge 'touch {tmp_path}/ran'
        echo '* filter=x' > .git/info/attributes; echo >> src/pkg/app.py
    """
    assert run_agent(script)[0].patch.paths == ["src/pkg/app.py"]
    assert run_agent("git status --short")[0].turn.message == ""
    assert not (tmp_path / "ran").exists()


def test_agent_reaches_neither_repository_nor_lake_nor_tools(run_agent, project, sandbox, tmp_path):
    project.write({".env": "private", ".venv/bin/tool": "genuine"})
    (tmp_path / "lake").mkdir()
    (tmp_path / "lake/run").write_text("private")
    before = project.state()
    script = f"""
        cat '{project.root}/.env' {tmp_path}/lake/run; echo fake > .venv/bin/tool
        cat .venv/bin/tool
        echo >> '{project.root}/bench.py'; git push -q '{project.root}' HEAD:refs/heads/mine
        rm .venv; mkdir -p .venv/bin; echo fake > .venv/bin/tool
    """
    result, _ = run_agent(script, shared_paths=[".venv"])
    assert (result.turn.message, result.patch.paths, project.state()) == ("genuine", [], before)


def test_held_out_files_are_in_neither_the_clone_nor_its_history(run_agent, project, sandbox):
    blob = project.git("rev-parse", "HEAD:tests/helper.py")
    script = f"ls tests; git log --all --format=%s --name-only -- tests; ls ../objects/{blob[:2]}"
    result, _ = run_agent(script, hidden_patterns=["tests/helper.py"])
    assert result.turn.message.split() == ["test_app.py", "Start", "tests/test_app.py"]
    assert result.patch.paths == []


def test_secret_files_are_neither_linked_nor_snapshotted(run_agent, project):
    project.write({".env": "KEY=private", "data.csv": "1"})
    script = "cat .env data.csv; touch src/.env src/id_rsa src/.env.example"
    result, _ = run_agent(script, shared_paths=[".env", "data.csv"])
    assert (result.turn.message, result.patch.paths) == ("1", ["src/.env.example"])
