"""Unsupervised data augmentation (Xie, Dai, Hovy, Luong and Le, NeurIPS 2020), a baseline of CEST's Table 2."""
