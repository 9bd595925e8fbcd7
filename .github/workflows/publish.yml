name: Test and publish

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    # Debian has the chromium, TeX and Fashion-MNIST packages that the tests need.
    container: python:${{ matrix.python }}-bookworm
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.14"]
    steps:
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: bash .ci/run

  # Apart from `test`, which with these would take half an hour on two slow cores.
  variations:
    runs-on: ubuntu-latest
    container: python:3.11-bookworm
    steps:
      - uses: actions/checkout@v4
      - run: apt-get update -qq && apt-get install -y -qq dataset-fashion-mnist
      - run: make test-changed-models test-uncompiled

  library:
    runs-on: ${{ matrix.os }}
    strategy:
      fail-fast: false
      matrix:
        os: [macos-latest, windows-latest]
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - run: python -m pip install -c constraints.txt -e ".[test,dask]"
      # With CI set, a test fails for want of a Debian package, where it should skip.
      - run: >-
          env -u CI python -m pytest -n auto tests --ignore tests/book
          --ignore tests/teaching --ignore tests/test_packaging.py

  publish:
    if: github.event_name != 'pull_request' && github.ref_name == 'main'
    needs: [test, variations]
    runs-on: ubuntu-latest
    concurrency: pages
    permissions:
      contents: write
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - id: pages
        uses: actions/configure-pages@v5
      - name: Install TeX
        run: |
          sudo apt-get update
          make -s tex-packages | xargs sudo apt-get install -y --no-install-recommends
      - name: Build the site and the PDF
        env:
          BOOK_REPOSITORY: ${{ github.server_url }}/${{ github.repository }}
          BOOK_BRANCH: ${{ github.ref_name }}
          BOOK_SITE: ${{ steps.pages.outputs.base_url }}
        run: |
          make book pdf
          cp _build/latex/book.pdf _build/html/
      - name: Put the notebooks that Colab opens on their own branch
        env:
          GIT_INDEX_FILE: ${{ runner.temp }}/notebooks-index
        run: |
          git config user.name "$GITHUB_ACTOR"
          git config user.email "$GITHUB_ACTOR@users.noreply.github.com"
          git --work-tree=_build/html/_sources add '*.ipynb'
          commit=$(git commit-tree -m "Notebooks of $GITHUB_SHA" "$(git write-tree)")
          git push --force origin "$commit:refs/heads/published-notebooks"
      - uses: actions/upload-pages-artifact@v3
        with:
          path: _build/html
      - id: deploy
        uses: actions/deploy-pages@v4
