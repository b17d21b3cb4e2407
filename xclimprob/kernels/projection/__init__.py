"""Statistics across climate models, and over windows of years."""
