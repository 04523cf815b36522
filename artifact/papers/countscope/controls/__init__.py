"""Our controls on the countscope paper's evidence. Nothing published is compared with them."""
