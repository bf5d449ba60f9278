"""Models of what a bench wires to the board."""
