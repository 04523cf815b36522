"""Our controls on the routing paper's evidence. Nothing published is compared with them."""
