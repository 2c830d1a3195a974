"""What a kind implements and is given. It is all that the rest of dunnage knows of a kind."""
