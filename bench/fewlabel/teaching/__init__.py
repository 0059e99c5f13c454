"""What the notebooks teach with: toys in the plane, sliders, a function's source, and exercises."""
