"""Controls that neither paper ran. They are ours, and nothing published is compared with them."""
