"""Devices, files, the cache and checkpoints: what any of the methods needs in order to run."""
