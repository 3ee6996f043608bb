"""The files that people give us and get back, one module for each."""
