"""Network parts and losses that more than one job uses."""
