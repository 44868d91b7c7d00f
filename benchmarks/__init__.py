"""The benchmarks behind docs/performance.md. `python -m benchmarks --help` says how to run them.

inputs.py makes the recordings, players.py keeps a loaded model in a process of its own, peers.py has the rivals,
run.py times one piece of work in every way, cases/ says which pieces, and table.py writes the rows into the page.
"""

from benchmarks import measure  # noqa: F401  # which lets the other files import `support`
