# Copy to .github/workflows/voice.yml. It gates the agent at AGENT_URL with every scenario in scenarios/.
name: voice

on:
  workflow_dispatch:
  # After the deployment, so that the calls reach the new build. Put your own workflow's name here.
  workflow_run:
    workflows: [deploy]
    types: [completed]
    branches: [main]

permissions:
  contents: read

# playgate keeps calls to one account apart on one machine. Across workflow runs, this does.
concurrency:
  group: voice-agent-staging
  cancel-in-progress: false

env:
  # Your copy of playgate: a git URL, or the path of a wheel in this repository.
  PLAYGATE_SOURCE: ${{ vars.PLAYGATE_SOURCE }}
  DEPLOYED: ${{ github.event.workflow_run.head_sha || github.sha }}

defaults:
  run:
    shell: bash # on Windows too

jobs:
  call:
    if: github.event_name == 'workflow_dispatch' || github.event.workflow_run.conclusion == 'success'
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    strategy:
      fail-fast: false
      max-parallel: 1 # raise it once each shard has an account of its own
      matrix:
        # Each system places a third of the calls. One is enough: keep those that your team uses.
        include:
          - {os: ubuntu-latest, shard: 1}
          - {os: macos-latest, shard: 2}
          - {os: windows-latest, shard: 3}
    steps:
      - uses: actions/checkout@v4
        with:
          ref: ${{ env.DEPLOYED }}
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - run: python -m pip install "$PLAYGATE_SOURCE"
      - name: Call the agent
        env:
          AGENT_URL: ${{ vars.AGENT_URL }}
          AGENT_KEY: ${{ secrets.AGENT_KEY }}
          SHARD: ${{ matrix.shard }}/${{ strategy.job-total }}
        # --retakes places a call again if the runner itself stalled, and for no other reason.
        # If your agent shows its build, say where in `agent.build_from` and add --build "$DEPLOYED".
        # The stamp must then be the whole commit hash.
        run: >
          playgate run scenarios --agent "$AGENT_URL" --device null
          --profile clean --profile 4g --takes 2 --retakes 2 --shard "$SHARD"
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: runs-${{ matrix.shard }}
          path: recordings

  report:
    needs: call
    if: always() && needs.call.result != 'skipped'
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          ref: ${{ env.DEPLOYED }}
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - run: python -m pip install "$PLAYGATE_SOURCE"
      - uses: actions/download-artifact@v4
        with:
          pattern: runs-*
          path: runs
      - run: playgate report runs --out runs --markdown "$GITHUB_STEP_SUMMARY" --junit runs/junit.xml
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: voice-report
          path: runs
