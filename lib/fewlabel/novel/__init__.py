"""Novel classes in semi-supervised learning (Peng, Koh, Riddle and Pfahringer, ACML 2019), and later methods.

Read `loop` first, then `pseudo_label` and `mean_teacher` side by side, and then `weights`.
"""
