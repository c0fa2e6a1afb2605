"""Pictures and pages that show results: error maps, grids, curves, comparisons and self-contained HTML."""
