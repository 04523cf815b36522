"""The measurements of our controls on the routing paper."""
