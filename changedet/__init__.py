"""Change detection with FCA-EF, and filling of incomplete change labels."""
