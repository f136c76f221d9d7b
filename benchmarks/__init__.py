"""The benchmarks. Run them with `python -m benchmarks`, alone on the machine."""
