"""CEST (Tsai, Lin and Fu, AAAI 2022). Read `certainty`, `losses` and `graph`, and then `loop`."""
