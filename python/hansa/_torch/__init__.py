"""From PyTorch's modules to tensor graphs.

`capture` gets a graph of ATen's operators from `torch.export`. `translate` walks it, and applies
one of the `rules` to each node, or to each of the `forms` that stands for several. The rules work
on `values`, which remember how they lie in memory.
"""
