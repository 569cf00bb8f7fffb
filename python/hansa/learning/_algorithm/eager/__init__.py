"""The back end of `eager=True`. It has the classes of `_core.algorithm`, on NumPy's values.

`learning/algorithm/round.h` states what they mean, and `steps.h` there has what they run.
"""
