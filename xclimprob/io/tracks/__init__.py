"""Best tracks of tropical cyclones."""
