name: Hardrail check
description: Judge a pull request by the Hardrail policy of its base branch
inputs:
  base:
    description: The commit that the change is to be merged into
    default: ${{ github.event.pull_request.base.sha || github.event.merge_group.base_sha }}
runs:
  using: composite
  steps:
    - name: Build Hardrail
      shell: bash
      # From the action's own folder, so that the pull request's Cargo settings play no part.
      run: cd "$GITHUB_ACTION_PATH" && cargo install --locked --path . --root "$RUNNER_TEMP/hardrail"
    - name: Check
      shell: bash
      env:
        BASE: ${{ inputs.base }}
        # A waiver counts only in the run that labelling starts, so a later push needs a new look.
        LABELS: ${{ github.event.action == 'labeled' && toJSON(github.event.pull_request.labels.*.name) || '[]' }}
      run: |
        HARDRAIL_WAIVE=$(jq -r '[.[] | select(startswith("waive:")) | ltrimstr("waive:")] | join(",")' <<<"$LABELS")
        export HARDRAIL_WAIVE
        "$RUNNER_TEMP/hardrail/bin/hardrail" check --base "$BASE" --format github
