"""From PyTorch's modules to tensor graphs.

`capture` gets a graph of ATen's operators from `torch.export`. `translate` walks it, and applies
one of the `rules` to each node. The rules work on `values`, which remember how they lie in memory.
"""
