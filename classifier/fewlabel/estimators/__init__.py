"""Both papers on your own data: the scikit-learn face, and what it adds to the papers."""
