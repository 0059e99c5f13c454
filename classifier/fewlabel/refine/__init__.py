"""What `CESTClassifier` adds to the papers. `recipe` puts the parts together."""
