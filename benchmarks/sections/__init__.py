"""One module for each section. Its `run(scale)` yields rows, and its docstring gives the method."""
