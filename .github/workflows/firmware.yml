name: firmware

on: [push, pull_request]

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    env:
      PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu
    steps:
      - uses: actions/checkout@v4
      - run: make test

  budget:
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix:
        include:
          - { model: launet-v2, flash: 76KiB, ram: 75KiB }
          - { model: duet, flash: 150KiB, ram: 150KiB }
          - { model: phoncon-tfilm-mamba, flash: 4MB, ram: 2MB }
    env:
      PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu
    steps:
      - uses: actions/checkout@v4
      - run: make deploy MODEL=${{ matrix.model }} EMULATE=1 OUT=build/deploy
      - name: Check budgets
        run: >
          .venv/bin/ossicle budget build/deploy/report.json
          --flash ${{ matrix.flash }} --ram ${{ matrix.ram }}
          --junit build/deploy/budget.xml --markdown "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: ${{ matrix.model }}
          path: build/deploy
