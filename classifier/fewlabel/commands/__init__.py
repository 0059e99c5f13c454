"""What each command of `fewlabel` does."""
