"""A run, its record, and the workers that train it. Nothing here knows of either paper."""
