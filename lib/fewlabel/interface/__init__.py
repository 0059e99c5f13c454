"""Where a reader's arguments meet the methods: `train` and `train_cest` check them, and `flat` maps their names."""
