"""Opening files as one lazy cube."""
