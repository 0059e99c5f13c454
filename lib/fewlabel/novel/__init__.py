"""The second paper: novel classes in semi-supervised learning (Peng, Koh, Riddle and Pfahringer, ACML 2019).

Read `pseudo_label` and `mean_teacher` side by side, and then `weights`. Their loop is `training/loop.py`.
"""
