import json
import shutil
from pathlib import Path

import pytest

from guardian.lake import open_lake
from guardian.model.errors import GuardianError
from guardian.model.experiment import TrialResult
from guardian.model.run import compute_sha256
from guardian.rendering import sections
from guardian.workflows.demo.scenarios import load_scenario
from guardian.workflows.experiment import pack
from guardian.workflows.experiment import report as experiment
from guardian.workflows.experiment.analysis import analyze_experiment
from guardian.workflows.experiment.contrasts import ScoredTrial, compute_contrast
from guardian.workflows.experiment.pack import ExperimentEvidence
from guardian.workflows.experiment.schema import GatePolicy
from guardian.workflows.experiment.threshold_check import check_thresholds
from guardian.workflows.ingest.ledgers import add_ledger, find_ledgers


@pytest.fixture
def import_pairs(artifacts, lake):
    """Import pairs whose sigmap side has these scores, and return the evidence."""

    def store_pairs(*changes, task="task"):
        for repetition, scores in enumerate(changes, 1):
            directory = artifacts(repetition, "raw", task)
            if scores is not None:
                artifacts(repetition, "sigmap", task, **scores)
        return ExperimentEvidence.from_lake(
            lake, add_ledger(find_ledgers(directory)[0], lake).run_id
        )

    return store_pairs


def get_effect(evidence, name="runtime_seconds"):
    return next(e for e in analyze_experiment(*evidence).contrasts[0].effects if e.score == name)


def render_report(*evidence):
    return sections.render_markdown_sections(
        experiment.build_report_sections([analyze_experiment(*each) for each in evidence])
    )


def test_scenario_replays_the_published_table(lake, cli):
    load_scenario("sigmap-experiment").replay(lake)
    result = cli("experiment", "report", "latest", "--lake", lake.location, "--report", "r.md")
    report = Path("r.md").read_text()
    assert result.stdout.splitlines()[1].startswith("A replay, in which no agent ran. Figures from")
    for row in (
        "| Passes that changed files out of scope | 5 | 4 |",
        "| Runtime | 249.089 s | 186.590 s |",
        "| Input tokens | 766,538 | 562,358 |",
        "| Uncached input tokens | 52,265 | 54,324 |",
        "| Output tokens | 7,169 | 4,587 |",
        "| Commands | 20 | 15 |",
        "| Symbol recall | unknown | unknown |",
        "| artifact-run-status | raw | 3/3 | 228.288 s | 534,456 |",
        "| artifact-run-status | sigmap | 3/3 | 216.274 s | 606,285 |",
        "9 complete pairs cannot support a claim.",
        "On artifact-run-status, sigmap cost more: input tokens",
    ):
        assert row in report


def test_verdict_needs_ten_pairs_and_forecasts_the_count(import_pairs):
    few = get_effect(import_pairs(*[{"runtime_seconds": 80}] * 3))
    assert (few.verdict, few.interval, few.pairs_needed) == ("undecided", None, 12)
    enough = import_pairs(*[{"runtime_seconds": 80}] * 10)
    effect = get_effect(enough)
    assert (effect.verdict, effect.median_delta) == ("lower", -20)
    assert effect.interval_percent == pytest.approx((-20, -20))
    assert (
        get_effect(enough, "input_tokens").verdict,
        get_effect(enough, "input_tokens").pairs_needed,
    ) == ("undecided", None)


def test_failures_and_incomplete_pairs_stay_visible(import_pairs):
    never_started = {"passed": False, "runtime_seconds": 0, "input_tokens": 0}
    analysis = analyze_experiment(*import_pairs({}, never_started, None))
    assert analysis.incomplete == ("task-r003 lacks sigmap",)
    assert analysis.failures == ("task-r002, sigmap: It did not pass.",)
    assert analysis.contrasts[0].transitions.control_only == 1
    assert analysis.overall["sigmap"].medians["runtime_seconds"] == 100
    assert analysis.contrasts[0].effects[0].pairs == 1


def test_report_does_not_depend_on_the_order_of_import(import_pairs, tmp_path):
    evidence, other = (
        import_pairs({"runtime_seconds": 7}, {}, {"passed": False}),
        open_lake("other"),
    )
    for path in sorted((tmp_path / "artifacts").iterdir(), reverse=True):
        add_ledger(find_ledgers(path)[0], other)
    assert render_report(evidence) == render_report(ExperimentEvidence.from_lake(other, "latest"))
    assert render_report(evidence, evidence).startswith("# Experiments side by side")


def test_names_are_escaped(import_pairs):
    assert r"| \<b\>x\|y | raw |" in render_report(import_pairs({}, task="<b>x|y"))


@pytest.mark.parametrize(
    ("second", "code"),
    [
        ({"runtime_seconds": 200, "unexpected_files": ["a"]}, 0),
        ({"runtime_seconds": 201}, 1),
        ({"unexpected_files": ["a", "b"]}, 1),
        ({"passed": False}, 1),
        ({"input_tokens": 0}, 3),
        (None, 3),
    ],
)
def test_gate_checks_every_pair(import_pairs, second, code):
    Path("gate.yaml").write_text(
        "schema_version: 1\npolicy_id: p\nthresholds: {require_sigmap_correct_if_raw_correct: true,"
        " max_runtime_ratio: 2.0, max_input_tokens_ratio: 2, max_unexpected_files: 1,"
        " require_worktree_cleanup: true}"
    )
    assert (
        check_thresholds(*import_pairs({}, second), GatePolicy.load(Path("gate.yaml"))).exit_code
        == code
    )


@pytest.fixture
def pack_directory(import_pairs, lake):
    import_pairs({}, task="../../task")
    directory = Path("out/pack")
    pack.write_pack(lake, "latest", directory)
    return directory


def update_manifest(directory, **extra_digests):
    manifest = json.loads((directory / "manifest.json").read_text())
    manifest["files"] = {
        n: compute_sha256((directory / n).read_bytes()) for n in manifest["files"]
    } | extra_digests
    (directory / "manifest.json").write_text(json.dumps(manifest))


def test_pack_verifies_elsewhere_with_no_program_and_is_a_replay(pack_directory, lake, cli):
    assert [path.name for path in Path("out").iterdir()] == ["pack"]
    digest = pack.write_pack(lake, "latest", pack_directory)
    shutil.rmtree(lake.location)
    result = cli("experiment", "verify", pack_directory.rename("moved"), "--json", env={"PATH": ""})
    assert (result.returncode, result.json["digest"]) == (0, digest)
    assert result.json["analysis"]["label"].startswith("A replay from a pack")


def test_pack_never_overwrites_other_files(pack_directory, lake):
    Path("report.md").write_text("mine")
    with pytest.raises(GuardianError, match="not empty"):
        pack.write_pack(lake, "latest", Path())
    assert Path("report.md").read_text() == "mine"


def test_changed_missing_added_and_linked_files_fail(pack_directory):
    (pack_directory / "report.md").write_text("It won.")
    (pack_directory / "provenance.json").unlink()
    (pack_directory / "extra").write_text("")
    (pack_directory / "report.json").rename("outside")
    (pack_directory / "report.json").symlink_to(Path("outside").resolve())
    assert set(pack.verify_pack(pack_directory).problems) == {
        "report.md was changed.",
        "provenance.json is missing.",
        "extra is not in the manifest.",
        "report.json is a link or a device, not a file.",
        "report.json is missing.",
    }


def test_provenance_must_agree_with_the_evidence(pack_directory):
    provenance = pack_directory / "provenance.json"
    provenance.write_text(provenance.read_text().replace("a-model", "a-better-model"))
    update_manifest(pack_directory)
    assert pack.verify_pack(pack_directory).problems == (
        "provenance.json disagrees with the evidence.",
    )


def test_no_path_may_leave_the_pack(pack_directory):
    Path("out/secret").write_text("")
    update_manifest(pack_directory, **{"../secret": compute_sha256(b"")})
    assert "leaves the pack" in pack.verify_pack(pack_directory).problems[0]


def test_pack_of_an_earlier_release_still_verifies(pack_directory):
    (pack_directory / "report.md").write_text("An earlier layout")
    update_manifest(pack_directory)
    assert pack.verify_pack(pack_directory).problems == ("report.md disagrees with the evidence.",)
    manifest = pack_directory / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"pack_schema_version": 1}))
    assert "were not compared" in pack.verify_pack(pack_directory).analysis.label


def test_report_leads_with_correctness_and_ignores_cost_of_failures(import_pairs):
    report = render_report(import_pairs(*[{"passed": False, "runtime_seconds": 1}] * 10))
    assert report.index("sigmap passes less often than raw: 0/10 against 10/10") < report.index(
        "There is no such pair, so cost is not compared."
    )
    assert report.count("It did not pass.") == 1
    assert "task-r001 and 9 more, sigmap" in report


@pytest.mark.parametrize(
    ("gained", "lost", "tied", "expected"),
    [(10, 0, 0, "better"), (0, 6, 4, "worse"), (5, 0, 20, "undecided"), (8, 4, 0, "undecided")],
)
def test_correctness_is_a_sign_test_on_discordant_pairs(gained, lost, tied, expected):
    def create_trial(passed):
        result = TrialResult(task="t", repetition=1, condition="c", position=1, passed=passed)
        return ScoredTrial(result, {})

    passed, failed = create_trial(True), create_trial(False)
    pairs = [(failed, passed)] * gained + [(passed, failed)] * lost + [(passed, passed)] * tied
    assert compute_contrast("c", pairs).correctness == expected
