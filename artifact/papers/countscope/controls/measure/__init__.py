"""The measurements of our controls on the countscope paper."""
