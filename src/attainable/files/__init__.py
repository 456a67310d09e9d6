"""Results out: files that are never half written."""
