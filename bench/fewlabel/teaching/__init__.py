"""Toys in the plane, sliders, and a function's source. The toys run the same code as the experiments."""
