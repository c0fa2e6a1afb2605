"""Scoring boxes against labels: matching, average precision and the pictures that compare methods."""
