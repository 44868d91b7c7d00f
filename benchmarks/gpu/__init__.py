"""`make check-gpu`: every network on a GPU against the CPU, and its time there. It downloads nothing.

checkpoints.py writes seeded weights, workloads.py runs each model on them, and probe.py watches each network's calls.
"""
