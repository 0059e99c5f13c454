"""Running the notebooks, and the site that is made of them."""
