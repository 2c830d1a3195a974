"""What the tests stand on: real programs, and servers on loopback."""
