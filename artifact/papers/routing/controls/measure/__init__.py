"""What the controls measure."""
