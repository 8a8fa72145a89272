"""The seeded fault test. A long run: `python -m tests.faults --faults 200`."""
