"""Definitions that end the captions in which their terms appear, so that each caption can be read on its own."""

COUNTSCOPE = (
    " CountScope is the paper's method of reading the count that a token holds: it patches the token's hidden states "
    "into a prompt with one placeholder item or a blank image, and asks the model to count."
)
CI = (
    " Causal influence (CI) is the mean of two changes in probability that a patch causes: the gain of the answer that "
    "the hypothesis expects, and the loss of the original answer."
)
OFFLINE = " The patch is offline, which means that only the last token is computed again after it."
FROM_0 = " Layers count from 0, as in the paper."
