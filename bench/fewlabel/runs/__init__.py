"""The kinds of run. Each module turns settings into an outcome, and names its `Kind` as `KIND`."""
