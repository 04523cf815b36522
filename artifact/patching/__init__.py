"""The packed path: experiments declare patched runs, and the engine computes each distinct token once."""
