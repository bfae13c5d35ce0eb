# Copy to .github/workflows/gate.yml, and set the four repository variables that it reads.
name: pass@k gate

on: pull_request

permissions:
  contents: read

concurrency:
  group: passk-gate-${{ github.ref }}
  cancel-in-progress: true

env:
  PASSK_EVAL_URL: ${{ vars.PASSK_EVAL_URL }} # git+https://.../passk-eval@COMMIT
  BASE: ${{ vars.BASE_CHECKPOINT }} # a hub id, or a path on the runner
  CANDIDATE: ${{ vars.CHECKPOINTS_DIR }}/${{ github.event.pull_request.head.sha }}
  RUNS: ${{ vars.PASSK_RUNS_DIR }} # outside the workspace, and shared by all runners

jobs:
  gate:
    runs-on: [self-hosted, linux] # with a GPU
    timeout-minutes: 1440
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      # pip would keep an older commit that has the same version number, so that goes first.
      - name: Install passk-eval
        run: |
          pip uninstall --yes passk-eval
          pip install "passk-eval[vllm] @ $PASSK_EVAL_URL"

      # The base's samples serve every pull request, also several at once, and a cancelled job
      # goes on where it stopped. The verdict appears in the job summary, and any exit code but 0
      # fails the job.
      - name: Gate the candidate
        run: >-
          passk-eval gate "$BASE" "$CANDIDATE" -b math --out "${RUNS:-$HOME/passk-runs}"
          --test sequential -k 256 --resolution 2 --no-worse each:1:5 --max-length-ratio 1.5 --html gate.html
      - name: List all verdicts
        if: always()
        run: passk-eval history --out "${RUNS:-$HOME/passk-runs}"
      - uses: actions/upload-artifact@v6
        if: always()
        with:
          name: gate-report
          path: gate.html
          if-no-files-found: ignore
