"""What an exhibit is, and how tables and figures are written."""
