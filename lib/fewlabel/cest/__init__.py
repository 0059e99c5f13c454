"""CEST (Tsai, Lin and Fu, AAAI 2022). Read `loop`, and then `selection`, `certainty`, `losses` and `graph`."""
