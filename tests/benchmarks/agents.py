"""Agents that the benchmarks run."""
