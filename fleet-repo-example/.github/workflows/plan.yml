# Checks each pull request, and comments with what it changes on which devices. It needs no key and no server.
# Set the repository variables TRIMTAB_URL and TRIMTAB_SHA256 to those of a release's trimtab-VERSION-x86_64.tar.gz.
name: Plan

on: pull_request

permissions:
  contents: read
  pull-requests: write

jobs:
  plan:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # `check` looks up pins and published policies in the history
      - name: Install Trimtab
        working-directory: ${{ runner.temp }}
        env:
          URL: ${{ vars.TRIMTAB_URL }}
          SHA256: ${{ vars.TRIMTAB_SHA256 }}
        run: |
          curl -fsSL -o trimtab.tar.gz "$URL"
          echo "$SHA256  trimtab.tar.gz" | sha256sum --check
          mkdir trimtab && tar -xzf trimtab.tar.gz -C trimtab
          echo "$PWD/trimtab/bin" >>"$GITHUB_PATH"
      - name: Check and plan
        run: |
          trimtab check
          # HEAD is the merge that the pull request would make. 3 means that there are changes.
          trimtab plan --from HEAD^ --markdown >"$RUNNER_TEMP/plan.md" || [ $? = 3 ]
          cat "$RUNNER_TEMP/plan.md" >>"$GITHUB_STEP_SUMMARY"
      - name: Comment
        if: github.event.pull_request.head.repo.full_name == github.repository # a fork's token cannot
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.number }}
        run: gh pr comment "$NUMBER" --edit-last --create-if-none --body-file "$RUNNER_TEMP/plan.md"

  # Applies the roles to the runner itself, checks them, and undoes them.
  try:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - name: Install Trimtab
        working-directory: ${{ runner.temp }}
        env:
          URL: ${{ vars.TRIMTAB_URL }}
          SHA256: ${{ vars.TRIMTAB_SHA256 }}
        run: |
          curl -fsSL -o trimtab.tar.gz "$URL"
          echo "$SHA256  trimtab.tar.gz" | sha256sum --check
          sudo tar -xzf trimtab.tar.gz -C /usr/local --no-overwrite-dir
      - name: Try a sensor
        # A runner has no radio, no I2C bus and no firmware.
        run: >-
          sudo trimtab try --check --device sensor-berlin --skip wifi:site --skip module:i2c-dev
          --skip file:/boot/firmware/config.txt --skip file:/boot/firmware/cmdline.txt
