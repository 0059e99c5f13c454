"""Methods and detectors that are in neither paper. Each method has a short file of its own."""
