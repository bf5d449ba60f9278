# Builds firmware, runs it on the emulated board and holds it to its budgets.
# To use it in your own repository, copy it there, set OSSICLE and list your models.
name: firmware

on: [push, pull_request]

permissions:
  contents: read

env:
  # Where pip finds Ossicle: git+https://HOST/PATH.git@TAG, or the path or URL of a wheel.
  # Write it here, or set a repository variable of this name. Ossicle's own repository needs neither.
  OSSICLE: ${{ vars.OSSICLE }}

jobs:
  budget:
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix:
        include:
          # A model is a shipped name, or the path of a recipe, a run folder or an int8 .tflite.
          - { model: launet-v2, flash: 76KiB, ram: 75KiB }
          - { model: duet, flash: 150KiB, ram: 150KiB }
          - { model: phoncon-tfilm-mamba, flash: 4MB, ram: 2MB }
    env:
      MODEL: ${{ matrix.model }}
      FLASH: ${{ matrix.flash }}
      RAM: ${{ matrix.ram }}
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.14"
      - name: Install the compilers
        run: |
          root=$(command -v sudo || true) # A container has none, and needs none.
          $root apt-get update
          $root apt-get install -y --no-install-recommends \
            gcc libc6-dev gcc-arm-none-eabi libnewlib-arm-none-eabi git
      - name: Install Ossicle
        run: |
          if [ -z "$OSSICLE" ] && [ -d toolchain/ossicle ]; then OSSICLE=.; fi
          python3.14 -m venv "$RUNNER_TEMP/ossicle"
          "$RUNNER_TEMP/ossicle/bin/pip" install --quiet "${OSSICLE:?set it to the git URL or a wheel of Ossicle}"
          echo "$RUNNER_TEMP/ossicle/bin" >>"$GITHUB_PATH"
      - name: Build and run the firmware
        run: ossicle deploy --emulate --out build/deploy -- "$MODEL"
      - name: Check budgets
        if: ${{ !cancelled() }}
        run: >
          ossicle budget build/deploy/report.json --flash "$FLASH" --ram "$RAM"
          --junit build/deploy/budget.xml --markdown "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: firmware-${{ strategy.job-index }}
          path: build/deploy
          include-hidden-files: true
