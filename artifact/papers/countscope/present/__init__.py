"""The countscope paper's tables and figures, made from stored measurements.

Each module that has a list `EXHIBITS` covers one topic of the paper. Its `..._cells` functions reduce stored rows to
cells, and its `..._table` and `..._figure` functions show those cells. `stages.py` names the measurements that they
read, `keys.py` the parts of the cells' keys, and `scores.py` computes the paper's scores. `captions.py` has the
definitions that several captions share.
"""
