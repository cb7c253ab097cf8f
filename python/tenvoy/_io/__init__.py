"""Plumbing with no tensors in it: safe file writes, wary JSON and the progress bar."""
