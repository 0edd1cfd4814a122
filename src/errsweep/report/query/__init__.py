"""What `errsweep query` selects, as records and as text."""
