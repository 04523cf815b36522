"""The routing paper's tables and figures, computed from stored measurements without loading a model.

A function named `*_cells` turns one model's stored rows into cells, each a number or a label. A module's `EXHIBITS`
says which cells belong to each table or figure, and how they are shown. The paper has three prompts: P1 repeats one
word, P2 replaces one of those words by an intruder, and P3 lists unique words. Layers count from 1.

The experiments are repeated under several seeds. Exhibits therefore wrap these functions in `per_seed`, so that each
function sees the rows of one seed at a time.
"""
