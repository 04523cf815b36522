"""What a run tells its user: in the terminal, and as one HTML page."""
