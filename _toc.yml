format: jb-book
root: book/index
parts:
  - caption: Theory
    chapters:
      - glob: book/0[1-3]_*
  - caption: Seeing it
    chapters:
      - glob: book/0[4-8]_*
  - caption: Real shifts
    chapters:
      - glob: book/09_*
      - glob: book/1[0-3]_*
  - caption: Your turn
    chapters:
      - glob: book/1[4-9]_*
  - caption: Back matter
    chapters:
      - file: book/notation
      - file: book/glossary
      - file: book/related_work
      - file: book/bibliography
  - caption: "Manual: using frrkit"
    chapters:
      - file: docs/installing
      - file: docs/regularizer
      - file: docs/own-model
      - file: docs/audit
      - file: docs/repair
      - file: docs/diagnose
      - file: docs/own-data
      - file: docs/training
      - file: docs/methods
      - file: docs/data
      - file: docs/performance
      - file: api/index # tools/api.py writes these from the docstrings
        sections:
          - glob: api/frrkit*
  - caption: "Manual: the experiments"
    chapters:
      - file: docs/theory
      - file: docs/colored-mnist
      - file: docs/mnist-cifar
      - file: docs/rivals
      - file: docs/waterbirds
      - file: docs/domainbed
      - file: docs/sweeps
      - file: docs/domainbed-reports
      - file: docs/invariance
      - file: docs/claims
  - caption: Teaching and contributing
    chapters:
      - file: docs/exercises
      - file: docs/teaching
      - file: docs/architecture
      - file: docs/contributing
