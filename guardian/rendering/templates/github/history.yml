{% set in_bucket = (config.lake or "").startswith("s3://") %}
# Measures each push to the default branch, and keeps the results for `guardian history`.
name: Benchmark Guardian history

on:
  push:
    branches: [{{ literal(branch) }}]

permissions:
  contents: read
{% if not in_bucket %}
  actions: read

# One at a time, because each run extends the lake of the previous one.
concurrency: guardian-history
{% endif %}

jobs:
  history:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0
          submodules: recursive
          persist-credentials: false
{% include "github/_install.yml" %}
{% include "github/_tools.yml" %}
      - name: Select the commit before the push
        env:
          BEFORE: {{ expression("github.event.before") }}
        run: |
          # The first push and a forced push have no ancestor in BEFORE.
          git merge-base --is-ancestor "$BEFORE" HEAD 2> /dev/null || BEFORE=HEAD~1
          printf 'BASE=%s\nHEAD=%s\n' "$BEFORE" "$GITHUB_REF_NAME" >> "$GITHUB_ENV"
{% include "github/_rust.yml" %}
      - name: Measure
        run: |
          # A regression (1) or a lack of evidence (3) belongs in the history too.
          guardian gate --base "$BASE" --head "$HEAD" --lake "$RUNNER_TEMP/lake" ||
            case $? in 1 | 3) ;; *) exit 2 ;; esac
{% if in_bucket %}
      - name: Add the run to the team's lake
        run: guardian lake merge "$RUNNER_TEMP/lake"
        env:
          AWS_ACCESS_KEY_ID: {{ expression("secrets.AWS_ACCESS_KEY_ID") }}
          AWS_SECRET_ACCESS_KEY: {{ expression("secrets.AWS_SECRET_ACCESS_KEY") }}
          AWS_REGION: {{ expression("vars.AWS_REGION || 'us-east-1'") }}
{% else %}
      - name: Add the earlier runs
        env:
          GH_TOKEN: {{ expression("github.token") }}
        run: |
          # A pull request can upload an artifact of any name, so take it from a push.
          # GitHub serves filtered lists from a search index that can be stale, so filter here.
          last=$(gh run list --workflow "$GITHUB_WORKFLOW" --limit 500 --json databaseId,event,headBranch,conclusion \
            --jq 'map(select(.event == "push" and .headBranch == env.GITHUB_REF_NAME and .conclusion == "success")) | .[0].databaseId // empty')
          [ -n "$last" ] || exit 0
          available=$(gh api "repos/$GITHUB_REPOSITORY/actions/runs/$last/artifacts" --jq 'any(.artifacts[]; .expired | not)')
          if [ "$available" = true ]; then
            gh run download "$last" --name guardian-history --dir "$RUNNER_TEMP/earlier"
            guardian lake merge "$RUNNER_TEMP/earlier" --lake "$RUNNER_TEMP/lake"
          else
            echo "::warning::The earlier history has expired. Keep the lake in S3 to hold it for longer."
          fi
      - uses: actions/upload-artifact@v7
        with:
          name: guardian-history
          path: {{ expression("runner.temp") }}/lake
          overwrite: true
{% endif %}
