"""Benchmark sets, where they come from, and their seeded splits."""
